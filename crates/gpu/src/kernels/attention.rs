//! Self-attention, with no matrix of scores in memory.
//!
//! A thread keeps one token of one head in registers, and all tokens pass by in shared memory. The forward pass keeps a
//! running softmax. The backward pass measures each query's softmax again, and then makes a pass for the queries, the
//! keys and the values, so that no two threads add to one place.

use fatwood_graph::ops;

use super::{Site, Unfit};
use crate::code::Builder;
use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

/// The tokens that a group keeps.
const THREADS: usize = 64;
/// The most vectors of one array in shared memory, and so the most in a head.
const SHARED: usize = 512;

/// A head's part of a token: in the input, its query, key or value, or else its output's gradient.
#[derive(Clone, Copy)]
enum Part {
    Query,
    Key,
    Value,
    Gradient,
}

impl Part {
    /// Element `place` of it for `token`.
    fn element(self) -> String {
        match self {
            Self::Gradient => "dy(first / 3 + token * p.width + head * p.depth + place)".into(),
            part => {
                format!("qkv(first + (token * 3 + {}) * p.width + head * p.depth + place)", part as usize)
            }
        }
    }
}

/// One pass over all pairs of tokens.
struct Pass {
    /// What a thread keeps of its own token. The second may go unused.
    own: [Part; 2],
    /// What passes by of each other one.
    passing: [Part; 2],
    /// From `score` and `agreement`, which pair the first and the second parts, these statements make `weight`. They may
    /// change `kept`, by which the sum so far is multiplied.
    weigh: &'static str,
    /// The passing part that is weighted and summed.
    summed: usize,
    /// Statements that end it.
    finish: &'static str,
    /// Where the sum goes, if anywhere: the part of a token, and how many parts one has.
    place: Option<[usize; 2]>,
}

const SOFTMAX: &str = "
    let highest = max(top, score);
    kept = exp(top - highest);
    let weight = exp(score - highest);
    top = highest;
    total = total * kept + weight;";

const FORWARD: Pass = Pass {
    own: [Part::Query; 2],
    passing: [Part::Key, Part::Value],
    weigh: SOFTMAX,
    summed: 1,
    finish: "",
    place: Some([0, 1]),
};

/// For each query, its largest score, the reciprocal of its softmax's sum, and its mean agreement.
const MEASURE: Pass = Pass {
    own: [Part::Query, Part::Gradient],
    finish: "set_measures(4 * (lane * p.tokens + own), vec4f(top, 1.0 / total, agreed / total, 0.0));",
    place: None,
    ..FORWARD
};

const QUERIES: Pass = Pass {
    weigh: "let weight = exp(score - mine.x) * mine.y * (agreement - mine.z) * p.scale;",
    summed: 0,
    finish: "total = 1.0;",
    place: Some([0, 3]),
    ..MEASURE
};

const KEYS: Pass = Pass {
    own: [Part::Key, Part::Value],
    passing: [Part::Query, Part::Gradient],
    weigh: "let theirs = measures(4 * (lane * p.tokens + start + other));
        let weight = exp(score - theirs.x) * theirs.y * (agreement - theirs.z) * p.scale;",
    place: Some([1, 3]),
    ..QUERIES
};

const VALUES: Pass = Pass {
    weigh: "let theirs = measures(4 * (lane * p.tokens + start + other));
        let weight = exp(score - theirs.x) * theirs.y;",
    summed: 1,
    place: Some([2, 3]),
    ..KEYS
};

impl Pass {
    /// `kernel` has the operands. The compiler drops whatever a pass leaves unused.
    fn kernel(
        &self,
        kernel: Kernel,
        qkv: &[usize],
        heads: usize,
        has_measures: bool,
    ) -> Result<Kernel, Unfit> {
        let tokens = qkv[1];
        let depth = qkv[2] / 3 / heads;
        let vectors = depth.div_ceil(4);
        if vectors > SHARED / 4 {
            return Err(format!("has heads of {depth} features, and a GPU's kernel takes {SHARED} at most"));
        }
        let slice = (SHARED / vectors).min(THREADS);
        let each =
            |text: &str| (0..vectors).map(|index| text.replace('#', &index.to_string())).collect::<String>();
        let loaders = [self.own, self.passing].concat().into_iter().enumerate().map(|(number, part)| {
            let element = part.element();
            format!(
                "fn element{number}(first: i32, head: i32, token: i32, place: i32) -> f32 {{
                    if place < p.depth && token < p.tokens {{ return {element}; }}
                    return 0.0;
                }}
                fn vector{number}(first: i32, head: i32, token: i32, index: i32) -> vec4f {{
                    var value = vec4f();
                    for (var place = 4 * index; place < 4 * index + 4; place++) {{
                        value = vec4f(value.yzw, element{number}(first, head, token, place));
                    }}
                    return value;
                }}"
            )
        });
        let declarations = format!(
            "var<workgroup> passing0: array<vec4f, {0}>; var<workgroup> passing1: array<vec4f, {0}>; {1}",
            slice * vectors,
            loaders.collect::<String>()
        );
        let store = self.place.map_or_else(String::new, |[part, parts]| {
            format!(
                "var sums = array({});
                let at = first / 3 * {parts} + (own * {parts} + {part}) * p.width + head * p.depth;
                for (var place = 0; place < p.depth; place++) {{ set_y(at + place, sums[place / 4][place % 4] / total); }}",
                each("sum#,")
            )
        });
        let body = format!(
            "let lane = group / p.blocks;
            let head = lane % p.heads;
            let first = lane / p.heads * p.tokens * 3 * p.width;
            let own = group % p.blocks * {THREADS} + t;
            let mine = {mine};
            {keep}
            var top = -3.0e38;
            var total = 0.0;
            var agreed = 0.0;
            for (var start = 0; start < p.tokens; start += {slice}) {{
                workgroupBarrier();
                for (var index = t; index < {slice} * {vectors}; index += {THREADS}) {{
                    passing0[index] = vector2(first, head, start + index / {vectors}, index % {vectors});
                    passing1[index] = vector3(first, head, start + index / {vectors}, index % {vectors});
                }}
                workgroupBarrier();
                for (var other = 0; other < min({slice}, p.tokens - start); other++) {{
                    let row = other * {vectors};
                    var scores = vec4f();
                    var agreements = vec4f();
                    {pair}
                    let score = dot(scores, vec4f(p.scale));
                    let agreement = dot(agreements, vec4f(1.0));
                    var kept = 1.0;
                    {weigh}
                    agreed = agreed * kept + weight * agreement;
                    {add}
                }}
            }}
            if own < p.tokens {{ {finish} {store} }}",
            mine = if has_measures {
                "measures(4 * (lane * p.tokens + min(own, p.tokens - 1)))"
            } else {
                "vec4f()"
            },
            keep = each(
                "let own0_# = vector0(first, head, own, #); let own1_# = vector1(first, head, own, #); var sum# = vec4f();"
            ),
            pair = each(
                "let other0_# = passing0[row + #]; let other1_# = passing1[row + #];
                scores = fma(own0_#, other0_#, scores); agreements = fma(own1_#, other1_#, agreements);"
            ),
            weigh = self.weigh,
            add = each(&format!("sum# = fma(vec4f(weight), other{}_#, sum# * kept);", self.summed)),
            finish = self.finish,
        );
        let blocks = tokens.div_ceil(THREADS);
        let kernel =
            kernel.int("tokens", tokens).int("heads", heads).int("depth", depth).int("width", qkv[2] / 3);
        let kernel = kernel.int("blocks", blocks).float("scale", (depth as f32).sqrt().recip());
        let turns = tokens * (2 + 12 * vectors / THREADS) + 16 * depth;
        Ok(kernel.with(&declarations).turning(turns).in_groups(qkv[0] * heads * blocks, THREADS, &body))
    }
}

fn reading(qkv: Slot) -> Kernel {
    Kernel::new().reads("qkv", qkv)
}

pub(super) fn forward(builder: &mut Builder, site: &Site<'_>, op: &ops::Attention) -> Result<(), Unfit> {
    let [qkv] = site.inputs();
    let [y] = site.outputs();
    builder.launch(FORWARD.kernel(reading(qkv).writes("y", y), &site.input(0).shape, op.heads, false)?);
    Ok(())
}

pub(super) fn backward(builder: &mut Builder, site: &Site<'_>, op: &ops::Attention) -> Result<(), Unfit> {
    let [qkv, dy] = site.inputs();
    let [dx] = site.outputs();
    let shape = &site.input(0).shape;
    let measures = builder.scratch(4 * shape[0] * op.heads * shape[1]);
    let kernel = reading(qkv).reads("dy", dy);
    let measuring = kernel.clone().writes_as("measures", measures, Element::Vector);
    builder.launch(MEASURE.kernel(measuring, shape, op.heads, false)?);
    let kernel = kernel.reads_as("measures", measures, Element::Vector).writes("y", dx);
    for pass in [QUERIES, KEYS, VALUES] {
        builder.launch(pass.kernel(kernel.clone(), shape, op.heads, true)?);
    }
    Ok(())
}
