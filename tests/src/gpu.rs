//! Training on a GPU against the same training on the CPU. It runs on the adapter that `FATWOOD_GPU` names, and by default
//! on Mesa's software Vulkan.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use fatwood::gpu::{Gpu, Request};
use fatwood::ndarray::{Array1, Array2, Array4, ArrayViewD, ArrayViewMutD};
use fatwood::nn::*;
use fatwood::trainer::{
    self, Accuracy, Adagrad, Adam, AdamW, Batches, BinaryCrossEntropy, Clip, Constant, CrossEntropy, Group,
    Huber, Inputs, L1, L1L2, Loss, Metric, Model, Mse, Noisy, OneCycle, Optimizer, Pixels, RmsProp, Samples,
    Sgd, Targets, Trainer,
};

use crate::assert_close;

const CLASSES: usize = 3;
const SAMPLES: usize = 14;

pub(crate) fn open() -> Gpu {
    Request::new().named(&std::env::var("FATWOOD_GPU").unwrap_or_else(|_| "llvmpipe".into())).open().unwrap()
}

/// Shared, so that each kernel is compiled once. Its pages cut the rows of [`network`] in three.
static GPU: LazyLock<Gpu> = LazyLock::new(|| open().with_page_size(2400));

fn network() -> Network {
    let layers = Sequential::new()
        .push(Conv2d::new(4, 3).padding(1).bias(false))
        .push(BatchNorm::new())
        .push(Gelu)
        .push(Flatten)
        .push(Dropout::new(0.2))
        .push(Linear::new(9))
        .push(Tanh)
        .push(Linear::new(CLASSES));
    Network::new(layers, &[4, 4, 4], 1).unwrap()
}

fn images() -> Array4<f32> {
    Array4::from_shape_fn((SAMPLES, 4, 4, 4), |(n, c, y, x)| ((n * n + 7 * c + 3 * y * x + y) as f32).sin())
}

fn classes() -> Samples<'static> {
    Samples::new(images(), Array1::from_shape_fn(SAMPLES, |n| (n % CLASSES) as u32)).unwrap()
}

fn values() -> Samples<'static> {
    Samples::new(images(), Array2::from_shape_fn((SAMPLES, CLASSES), |(n, c)| ((n + c) % 4) as f32 / 3.0))
        .unwrap()
}

fn trainer(device: impl Into<Device>) -> Trainer<Network> {
    Trainer::new(network().with_device(device.into())).batch_size(4).schedule(Constant(0.01))
}

/// Each step's loss, metric and norm, and then all weights and running statistics.
fn course<R: trainer::Ritual<Network>>(trainer: &mut Trainer<Network, R>, data: &Samples) -> Vec<f32> {
    let mut numbers = Vec::new();
    for _ in 0..2 {
        let note = |step: &trainer::Step, _: &mut _| {
            numbers.extend(
                [step.loss, step.metric, step.gradient_norm.unwrap_or(0.0)].map(|number| number as f32),
            );
            ControlFlow::Continue(())
        };
        trainer.train_with(data, note).unwrap();
        numbers.push(trainer.test(data).unwrap().loss as f32);
    }
    numbers.extend(trainer.model().memory().weights());
    trainer.model_mut().visit_buffers(&mut |buffer| numbers.extend(&*buffer));
    numbers
}

#[track_caller]
fn assert_alike<R: trainer::Ritual<Network>>(
    data: &Samples,
    set: impl Fn(Trainer<Network>) -> Trainer<Network, R>,
) {
    let want = course(&mut set(trainer(Cpu::with_threads(1))), data);
    assert_close(&course(&mut set(trainer(GPU.clone())), data), &want, 5e-5, 1.0, "the course");
}

#[test]
fn each_optimizer_steps_as_on_the_cpu() {
    #[track_caller]
    fn check(optimizer: impl Optimizer + Copy + 'static) {
        let group = || Group::layer("7").rate_factor(3.0).weight_decay(0.2);
        assert_alike(&classes(), |trainer| trainer.optimizer(optimizer).group(group()).metric(Accuracy));
    }
    check(Sgd::new().weight_decay(0.1));
    check(Sgd::new().momentum(0.9).nesterov(true));
    check(Adam::new().epsilon(1e-4).weight_decay(0.1));
    check(AdamW::new().epsilon(1e-4).betas(0.8, 0.5).amsgrad(true));
    check(RmsProp::new().epsilon(1e-2).momentum(0.5));
    check(RmsProp::new().epsilon(1e-2).momentum(0.5).centered(true));
    check(Adagrad::new().initial_sum(0.1).rate_decay(0.1));
}

fn plain(trainer: Trainer<Network>) -> Trainer<Network> {
    trainer.optimizer(Sgd::new().momentum(0.9))
}

/// A loss with no formula.
struct Own;

impl Metric for Own {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, trainer::Error> {
        Mse.measure(outputs, targets)
    }
}

impl Loss for Own {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, trainer::Error> {
        Mse.differentiate(outputs, targets, gradient)
    }
}

#[test]
fn each_loss_is_as_on_the_cpu() {
    let weighted = || CrossEntropy::new().label_smoothing(0.2).class_weights([1.0, 0.0, 2.5]);
    assert_alike(&classes(), |trainer| plain(trainer).loss(weighted()).accumulate(3));
    assert_alike(&values(), |trainer| plain(trainer).loss(Mse));
    assert_alike(&values(), |trainer| plain(trainer).loss(L1));
    assert_alike(&values(), |trainer| plain(trainer).loss(Huber::new().delta(0.3)));
    assert_alike(&values(), |trainer| plain(trainer).loss(BinaryCrossEntropy::new().positive_weight(2.0)));
    assert_alike(&values(), |trainer| plain(trainer).loss(Own).accumulate(2).clip(Clip::Norm(0.2)));
}

#[test]
fn clipping_freezing_and_hooks_work_as_on_the_cpu() {
    assert_alike(&classes(), |trainer| plain(trainer).clip(Clip::Norm(0.3)).schedule(OneCycle::new(0.1, 2)));
    assert_alike(&classes(), |trainer| plain(trainer).clip(Clip::Value(0.02)));
    assert_alike(&classes(), |trainer| plain(trainer).regularizer(L1L2::new(0.0, 0.1)));
    assert_alike(&classes(), |trainer| plain(trainer).clear_gradient(false));
    assert_alike(&classes(), |trainer| plain(trainer).ritual(Noisy::new().gradient(1e-4)));
    assert_alike(&classes(), |mut trainer| {
        trainer.model_mut().freeze(|key| !key.starts_with('5'));
        let mut trainer = plain(trainer);
        trainer.train(&classes()).unwrap();
        // What was prepared from frozen weights must follow an edit, and a thaw.
        trainer.model_mut().memory_mut().weights_mut()[0] += 1.0;
        trainer.train(&classes()).unwrap();
        trainer.model_mut().freeze(|key| key.starts_with('7'));
        trainer
    });
}

#[test]
fn a_step_is_one_submission_that_allocates_nothing_and_fetches_only_the_outputs() {
    let gpu = open();
    // Batches that count unequally make it scale the gradient between them.
    let loss = CrossEntropy::new().class_weights([1.0, 0.5, 2.5]);
    let mut trainer = trainer(gpu.clone()).loss(loss).accumulate(2).clip(Clip::Norm(1.0)).metric(Accuracy);
    for _ in 0..2 {
        trainer.model_mut();
        trainer.train(&classes()).unwrap();
    }
    let mut before = gpu.counts();
    let count = |step: &trainer::Step, trainer: &mut Trainer<Network>| {
        // After this it cannot know that the gradient is zero.
        trainer.model_mut();
        let after = gpu.counts();
        assert_eq!([after.submissions - before.submissions, after.allocations - before.allocations], [1, 0]);
        // A batch with its targets and the update's settings; the logits, the statistics and the status, in lines.
        assert!(after.sent - before.sent <= 4 * (step.samples as u64 * (64 + 3) + 111));
        assert!(after.fetched - before.fetched <= 4 * 4 * 32);
        before = after;
        ControlFlow::Continue(())
    };
    assert_eq!(trainer.train_with(&classes(), count).unwrap().samples, SAMPLES);
}

/// Seven pictures of 3×5×5 are no whole number of words. The levels differ by channel, and most have a rectangle erased.
#[test]
fn bytes_train_as_the_floats_that_they_stand_for() {
    let bytes = Array4::from_shape_fn((SAMPLES, 3, 5, 5), |(n, c, y, x)| {
        (n * n * 11 + 83 * c + 29 * y * x + y) as u8
    });
    let levels: [_; 3] =
        std::array::from_fn(|c| std::array::from_fn(|byte| (byte as f32 - 99.0) / (50 + 9 * c) as f32));
    let erased: Vec<_> = (0..SAMPLES).map(|n| [n % 3, n % 2, n % 4, 1 + n % 3]).collect();
    let floats = Array4::from_shape_fn(bytes.dim(), |(n, c, y, x)| {
        let [top, left, rows, columns] = erased[n];
        let is_erased = (top..top + rows).contains(&y) && (left..left + columns).contains(&x);
        if is_erased { 0.0 } else { levels[c][usize::from(bytes[(n, c, y, x)])] }
    });
    let labels = Array2::from_shape_fn((SAMPLES, CLASSES), |(n, c)| f32::from(n % CLASSES == c));
    let as_bytes = Samples::new(Pixels::new(bytes.view(), &levels, &erased).unwrap(), &labels).unwrap();
    let as_floats = Samples::new(&floats, &labels).unwrap();

    for device in [Device::from(open()), Device::default()] {
        let new = || {
            let network =
                Network::new(Sequential::new().push(Flatten).push(Linear::new(CLASSES)), &[3, 5, 5], 1);
            Trainer::new(network.unwrap().with_device(device.clone())).batch_size(5)
        };
        assert_eq!(course(&mut new(), &as_bytes), course(&mut new(), &as_floats));
        let with_own_loss = |data| course(&mut new().loss(Own), data);
        assert_eq!(with_own_loss(&as_bytes), with_own_loss(&as_floats));
    }
}

#[test]
fn the_next_batch_goes_out_as_bytes_during_a_step_and_its_error_waits_for_its_own() {
    const BYTES: usize = 4 * 40_000;
    let gpu = open();
    let network = Network::new(Sequential::new().push(Linear::new(CLASSES)), &[BYTES / 4], 1).unwrap();
    let mut trainer = Trainer::new(network.with_device(gpu.clone().into()));
    let batch = |index: usize| match index {
        3 => Err("unreadable"),
        _ => Ok((Inputs::pixels(Array2::from_elem((4, BYTES / 4), index as u8)), Array1::<u32>::zeros(4))),
    };
    trainer.train(Batches::fallible((0..2).map(batch), 2).read_ahead()).unwrap();

    let mut before = gpu.counts();
    let mut batches_sent = Vec::new();
    let count = |_: &trainer::Step, _: &mut _| {
        let after = gpu.counts();
        assert_eq!([after.submissions - before.submissions, after.allocations - before.allocations], [1, 0]);
        batches_sent.push((after.sent - before.sent) as usize / BYTES);
        before = after;
        ControlFlow::Continue(())
    };
    let error = trainer.train_with(Batches::fallible((0..5).map(batch), 5).read_ahead(), count).unwrap_err();
    assert_eq!(batches_sent, [2, 1, 0]);
    assert!(error.to_string().contains("unreadable"), "{error}");
    assert_eq!(trainer.progress().batch, 3);
}

#[test]
fn a_run_resumes_to_the_same_bytes_and_moves_between_devices() {
    let new = |device: Device| trainer(device).optimizer(Adam::new().epsilon(1e-4)).accumulate(2);
    let data = &classes();
    let finish = |mut trainer: Trainer<Network>| {
        trainer.fit(2, data, None, &mut ()).unwrap();
        trainer.model().memory().weights().to_vec()
    };
    let stopped = |device: Device| {
        let mut trainer = new(device);
        let stop = |step: &trainer::Step, _: &mut _| match step.progress.batch {
            2 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        trainer.train_with(data, stop).unwrap_err();
        trainer
    };
    let resumed = |from: Trainer<Network>, device: Device| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.safetensors");
        from.model().save(folder.path().join("model.safetensors")).unwrap();
        fatwood::weights::save(&path, from.state().unwrap().tensors()).unwrap();
        let mut trainer = new(device);
        trainer.model_mut().load(&Weights::open(folder.path().join("model.safetensors")).unwrap()).unwrap();
        trainer.restore(&Weights::open(path).unwrap()).unwrap();
        finish(trainer)
    };
    let [cpu, gpu]: [fn() -> Device; 2] = [|| Cpu::with_threads(1).into(), || GPU.clone().into()];
    let whole = finish(new(gpu()));
    assert!(resumed(stopped(gpu()), gpu()) == whole);
    assert_close(&resumed(stopped(gpu()), cpu()), &whole, 1e-4, 1.0, "from the GPU");
    assert_close(&resumed(stopped(cpu()), gpu()), &whole, 1e-4, 1.0, "to the GPU");

    let mut moved = stopped(gpu());
    *moved.model_mut() = moved.model().clone().with_device(cpu());
    assert_close(&finish(moved), &whole, 1e-4, 1.0, "with no file in between");
}

#[test]
fn a_loss_that_is_not_finite_leaves_the_model_whole() {
    let mut trainer = trainer(GPU.clone());
    trainer.train(&classes()).unwrap();
    let mut twin = self::trainer(GPU.clone());
    twin.train(&classes()).unwrap();
    let spoilt = Samples::new(images() * f32::NAN, Array1::<u32>::zeros(SAMPLES)).unwrap();
    assert_eq!(trainer.train(&spoilt).unwrap_err().kind(), trainer::ErrorKind::NotFinite);
    assert!(course(&mut trainer, &classes()) == course(&mut twin, &classes()));
}

#[test]
fn a_lost_device_is_an_error_and_nothing_is_saved_from_it() {
    let gpu = open();
    let mut trainer = trainer(gpu.clone());
    trainer.train(&classes()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    gpu.close();
    assert!(trainer.train(&classes()).unwrap_err().to_string().ends_with("was closed"));
    assert!(trainer.state().unwrap_err().to_string().ends_with("was closed"));
    assert_eq!(trainer.model().save(&path).unwrap_err().kind(), ErrorKind::Device);
    assert!(!path.exists());
}

#[test]
fn threads_share_a_network_on_a_gpu() {
    let images = images();
    let want = network().infer(images.view()).unwrap();
    let network = network().with_device(GPU.clone().into());
    std::thread::scope(|threads| {
        for len in [0, 1, 5, 8] {
            let network = &network;
            let images = &images;
            let want = &want;
            threads.spawn(move || {
                let got = network.infer(images.slice(fatwood::ndarray::s![..len, .., .., ..])).unwrap();
                assert_close(
                    got.as_slice().unwrap(),
                    &want.as_slice().unwrap()[..len * CLASSES],
                    1e-5,
                    1.0,
                    "logits",
                );
            });
        }
    });
}
