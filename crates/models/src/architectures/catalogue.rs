//! The built-in architectures. Each has the view of timm's default weights for it, or of torchvision's first.

use super::mobile::stages::*;
use super::view::{View, bicubic, bilinear};
use super::{
    Architecture, Block, CONVNEXT_RATE, ConvNext, DELICATE_RATE, Design, Layers, NORMALIZED_RATE, ResNet,
    Scaled, Vit, convnet, mlp,
};

pub(super) const ALL: &[Architecture] = &[
    small("mlp", "1", "5", mlp),
    small("convnet", "0", "9", convnet),
    resnet("resnet18", |classes| ResNet::new(Block::Basic, [2, 2, 2, 2]).layers(classes)),
    resnet("resnet34", |classes| ResNet::new(Block::Basic, [3, 4, 6, 3]).layers(classes)),
    resnet("resnet50", |classes| ResNet::new(Block::Bottleneck, [3, 4, 6, 3]).layers(classes)),
    resnet("resnet101", |classes| ResNet::new(Block::Bottleneck, [3, 4, 23, 3]).layers(classes)),
    resnet("resnet152", |classes| ResNet::new(Block::Bottleneck, [3, 8, 36, 3]).layers(classes)),
    vit("vit_tiny_patch16_224", bicubic(224, 248), |classes| Vit::new(16, 192, 12).layers(classes)),
    vit("vit_small_patch16_224", bicubic(224, 248), |classes| Vit::new(16, 384, 12).layers(classes)),
    vit("vit_small_patch32_224", bicubic(224, 248), |classes| Vit::new(32, 384, 12).layers(classes)),
    vit("vit_base_patch16_224", bicubic(224, 248), |classes| Vit::new(16, 768, 12).layers(classes)),
    vit("vit_base_patch16_384", bicubic(384, 384), |classes| Vit::new(16, 768, 12).layers(classes)),
    vit("vit_base_patch32_224", bicubic(224, 248), |classes| Vit::new(32, 768, 12).layers(classes)),
    vit("vit_large_patch16_224", bicubic(224, 248), |classes| Vit::new(16, 1024, 24).layers(classes)),
    mobile("mobilenetv2_035", MOBILE_V2.times(0.35, 1.0), bicubic(224, 256)),
    mobile("mobilenetv2_050", MOBILE_V2.times(0.5, 1.0), bicubic(224, 256)),
    mobile("mobilenetv2_075", MOBILE_V2.times(0.75, 1.0), bicubic(224, 256)),
    mobile("mobilenetv2_100", MOBILE_V2, bicubic(224, 256)),
    mobile("mobilenetv2_140", MOBILE_V2.times(1.4, 1.0), bicubic(224, 256)),
    mobile("mobilenetv2_110d", MOBILE_V2.times(1.1, 1.2).fixed_ends(), bicubic(224, 256)),
    mobile("mobilenetv2_120d", MOBILE_V2.times(1.2, 1.4).fixed_ends(), bicubic(224, 256)),
    mobile("mobilenetv3_small_050", MOBILE_V3_SMALL.times(0.5, 1.0), bicubic(224, 256)),
    mobile("mobilenetv3_small_075", MOBILE_V3_SMALL.times(0.75, 1.0), bicubic(224, 256)),
    mobile("mobilenetv3_small_100", MOBILE_V3_SMALL, bicubic(224, 256)),
    mobile("mobilenetv3_large_075", MOBILE_V3_LARGE.times(0.75, 1.0), bilinear(224, 256)),
    mobile("mobilenetv3_large_100", MOBILE_V3_LARGE, bicubic(224, 256)),
    mobile("mobilenetv3_large_150d", MOBILE_V3_LARGE.times(1.5, 1.2), bilinear(256, 269).halves()),
    mobile("tf_mobilenetv3_small_075", MOBILE_V3_SMALL.times(0.75, 1.0).tf(), bilinear(224, 256).halves()),
    mobile("tf_mobilenetv3_small_100", MOBILE_V3_SMALL.tf(), bilinear(224, 256).halves()),
    mobile("tf_mobilenetv3_small_minimal_100", MOBILE_V3_SMALL.minimal().tf(), bilinear(224, 256).halves()),
    mobile("tf_mobilenetv3_large_075", MOBILE_V3_LARGE.times(0.75, 1.0).tf(), bilinear(224, 256).halves()),
    mobile("tf_mobilenetv3_large_100", MOBILE_V3_LARGE.tf(), bilinear(224, 256).halves()),
    mobile("tf_mobilenetv3_large_minimal_100", MOBILE_V3_LARGE.minimal().tf(), bilinear(224, 256).halves()),
    mobile("efficientnet_b0", B0, bicubic(224, 256)),
    mobile("efficientnet_b1", B0.times(1.0, 1.1), bicubic(240, 266).halves()),
    mobile("efficientnet_b2", B0.times(1.1, 1.2), bicubic(256, 292)),
    mobile("efficientnet_b3", B0.times(1.2, 1.4), bicubic(288, 329)),
    mobile("efficientnet_b4", B0.times(1.4, 1.8), bicubic(320, 365)),
    mobile("efficientnet_b5", B0.times(1.6, 2.2), bicubic(448, 448).squashed()),
    mobile("efficientnet_b6", B0.times(1.8, 2.6), bicubic(528, 560)),
    mobile("efficientnet_b7", B0.times(2.0, 3.1), bicubic(600, 632)),
    mobile("efficientnet_b8", B0.times(2.2, 3.6), bicubic(672, 704)),
    mobile("efficientnet_lite0", LITE, bicubic(224, 256)),
    mobile("efficientnet_lite1", LITE.times(1.0, 1.1), bicubic(240, 272)),
    mobile("efficientnet_lite2", LITE.times(1.1, 1.2), bicubic(260, 292)),
    mobile("efficientnet_lite3", LITE.times(1.2, 1.4), bicubic(300, 331)),
    mobile("efficientnet_lite4", LITE.times(1.4, 1.8), bicubic(380, 412)),
    mobile("tf_efficientnet_b0", B0.tf(), bicubic(224, 256)),
    mobile("tf_efficientnet_b1", B0.times(1.0, 1.1).tf(), bicubic(240, 272)),
    mobile("tf_efficientnet_b2", B0.times(1.1, 1.2).tf(), bicubic(260, 292)),
    mobile("tf_efficientnet_b3", B0.times(1.2, 1.4).tf(), bicubic(300, 331)),
    mobile("tf_efficientnet_b4", B0.times(1.4, 1.8).tf(), bicubic(380, 412)),
    mobile("tf_efficientnet_b5", B0.times(1.6, 2.2).tf(), bicubic(456, 488)),
    mobile("tf_efficientnet_b6", B0.times(1.8, 2.6).tf(), bicubic(528, 560)),
    mobile("tf_efficientnet_b7", B0.times(2.0, 3.1).tf(), bicubic(600, 632)),
    mobile("tf_efficientnet_b8", B0.times(2.2, 3.6).tf(), bicubic(672, 704).halves()),
    mobile("tf_efficientnet_lite0", LITE.tf(), bicubic(224, 256).halves()),
    mobile("tf_efficientnet_lite1", LITE.times(1.0, 1.1).tf(), bicubic(240, 272).halves()),
    mobile("tf_efficientnet_lite2", LITE.times(1.1, 1.2).tf(), bicubic(260, 292).halves()),
    mobile("tf_efficientnet_lite3", LITE.times(1.2, 1.4).tf(), bilinear(300, 331).halves()),
    mobile("tf_efficientnet_lite4", LITE.times(1.4, 1.8).tf(), bilinear(380, 413).halves()),
    mobile("efficientnetv2_s", V2_S, bicubic(288, 288)),
    mobile("efficientnetv2_m", V2_M, bicubic(320, 320)),
    mobile("efficientnetv2_l", V2_L, bicubic(384, 384)),
    mobile("efficientnetv2_xl", V2_XL, bicubic(384, 384)),
    mobile("efficientnetv2_rw_t", V2_S.times(0.8, 0.9), bicubic(224, 224)),
    mobile("efficientnetv2_rw_s", V2_RW_S, bicubic(288, 288)),
    mobile("efficientnetv2_rw_m", V2_RW_M, bicubic(320, 320)),
    mobile("tf_efficientnetv2_b0", V2_B0.tf(), bicubic(192, 219)),
    mobile("tf_efficientnetv2_b1", V2_B0.times(1.0, 1.1).tf(), bicubic(192, 217)),
    mobile("tf_efficientnetv2_b2", V2_B0.times(1.1, 1.2).tf(), bicubic(208, 233)),
    mobile("tf_efficientnetv2_b3", V2_B0.times(1.2, 1.4).tf(), bicubic(240, 266).squashed().halves()),
    mobile("tf_efficientnetv2_s", V2_S.tf(), bicubic(300, 300).halves()),
    mobile("tf_efficientnetv2_m", V2_M.tf(), bicubic(384, 384).squashed().halves()),
    mobile("tf_efficientnetv2_l", V2_L.tf(), bicubic(384, 384).squashed().halves()),
    mobile("tf_efficientnetv2_xl", V2_XL.tf(), bicubic(384, 384).squashed().halves()),
    convnext("convnext_atto", ConvNext::ATTO, bicubic(224, 256)),
    convnext("convnext_femto", ConvNext::FEMTO, bicubic(224, 256)),
    convnext("convnext_pico", ConvNext::PICO, bicubic(224, 256)),
    convnext("convnext_nano", ConvNext::NANO, bicubic(224, 235)),
    convnext("convnext_tiny", ConvNext::TINY, bicubic(224, 235)),
    convnext("convnext_tiny_hnf", ConvNext::TINY_NORM_FIRST, bicubic(224, 235)),
    convnext("convnext_small", ConvNext::SMALL, bicubic(224, 235)),
    convnext("convnext_base", ConvNext::BASE, bicubic(224, 256)),
    convnext("convnext_large", ConvNext::LARGE, bicubic(224, 256)),
    convnext("convnext_large_mlp", ConvNext::LARGE_MLP, bicubic(320, 320).clip()),
    convnext("convnext_xlarge", ConvNext::XLARGE, bicubic(224, 256)),
    convnext("convnext_xxlarge", ConvNext::XXLARGE, bicubic(256, 256).clip()),
    mobile("tv_mobilenet_v2", MOBILE_V2.tv(0.2, 0.0), bilinear(224, 256)),
    mobile("tv_mobilenet_v3_small", MOBILE_V3_SMALL.tv(0.2, 0.0).tf_norm(0.01), bilinear(224, 256)),
    mobile("tv_mobilenet_v3_large", MOBILE_V3_LARGE.tv(0.2, 0.0).tf_norm(0.01), bilinear(224, 256)),
    mobile("tv_efficientnet_b0", B0.tv(0.2, 0.2), bicubic(224, 256)),
    mobile("tv_efficientnet_b1", B0.times(1.0, 1.1).tv(0.2, 0.2), bicubic(240, 256)),
    mobile("tv_efficientnet_b2", B0.times(1.1, 1.2).tv(0.3, 0.2), bicubic(288, 288)),
    mobile("tv_efficientnet_b3", B0.times(1.2, 1.4).tv(0.3, 0.2), bicubic(300, 320)),
    mobile("tv_efficientnet_b4", B0.times(1.4, 1.8).tv(0.4, 0.2), bicubic(380, 384)),
    mobile("tv_efficientnet_b5", B0.times(1.6, 2.2).tv(0.4, 0.2).tf_norm(0.01), bicubic(456, 456)),
    mobile("tv_efficientnet_b6", B0.times(1.8, 2.6).tv(0.5, 0.2).tf_norm(0.01), bicubic(528, 528)),
    mobile("tv_efficientnet_b7", B0.times(2.0, 3.1).tv(0.5, 0.2).tf_norm(0.01), bicubic(600, 600)),
    mobile("tv_efficientnet_v2_s", V2_S.tv(0.2, 0.2).tf_norm(0.1), bilinear(384, 384)),
    mobile("tv_efficientnet_v2_m", V2_M.tv(0.3, 0.2).tf_norm(0.1), bilinear(480, 480)),
    mobile("tv_efficientnet_v2_l", V2_L.tv(0.4, 0.2).tf_norm(0.1), bicubic(480, 480).halves()),
    convnext("tv_convnext_tiny", ConvNext::TINY.tv(0.1), bilinear(224, 236)),
    convnext("tv_convnext_small", ConvNext::SMALL.tv(0.4), bilinear(224, 230)),
    convnext("tv_convnext_base", ConvNext::BASE.tv(0.5), bilinear(224, 232)),
    convnext("tv_convnext_large", ConvNext::LARGE.tv(0.5), bilinear(224, 232)),
];

const fn small(name: &'static str, first: &'static str, head: &'static str, layers: Layers) -> Architecture {
    let plain = Architecture::new(name, head, layers);
    Architecture { first: Some(first), image_size: 64, tuning_rate: DELICATE_RATE, ..plain }
}

const fn resnet(name: &'static str, layers: Layers) -> Architecture {
    published(name, ["conv1", "fc"], Design::ResNet(layers), bilinear(224, 256), NORMALIZED_RATE)
}

const fn vit(name: &'static str, view: View, layers: Layers) -> Architecture {
    published(name, ["patch_embed.proj", "head"], Design::Vit(layers), view.halves(), DELICATE_RATE)
        .with_image_size(224)
}

const fn mobile(name: &'static str, network: Scaled, view: View) -> Architecture {
    let ends = [network.keys.stem()[0], network.keys.head()];
    published(name, ends, Design::Mobile(network), view, NORMALIZED_RATE)
}

const fn convnext(name: &'static str, network: ConvNext<'static>, view: View) -> Architecture {
    published(name, [network.keys.stem[0], network.keys.head], Design::ConvNext(network), view, CONVNEXT_RATE)
}

const fn published(
    name: &'static str,
    [first, head]: [&'static str; 2],
    design: Design,
    view: View,
    tuning_rate: f64,
) -> Architecture {
    Architecture {
        name,
        head,
        design,
        image_size: view.crop,
        view: Some(view),
        tuning_rate,
        first: Some(first),
    }
}
