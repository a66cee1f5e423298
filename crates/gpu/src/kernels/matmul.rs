//! Linear layers and matrix products.

use super::product::{Factor, Output, Product, Runs, Size, measure};
use super::{Site, width};
use crate::code::Builder;

fn launch(builder: &mut Builder, site: &Site<'_>, size: Size, a: Factor, b: Factor) {
    let [y] = site.outputs();
    let output = Output::matrices(y, size);
    Product { size, a, b, output: if y.is_gradient() { output } else { output.ending(site) } }
        .launch(builder);
}

/// One product that fills the output, whose last axis is its columns.
fn filling(site: &Site<'_>, depth: usize) -> Size {
    let columns = width(site.output());
    Size { batches: 1, rows: site.output().size() / columns, columns, depth }
}

pub(super) fn linear(builder: &mut Builder, site: &Site<'_>) {
    let size = filling(site, width(site.input(0)));
    let [x, weight] = site.inputs().map(|slot| Factor::matrix(slot, Runs::Depth, size.depth));
    launch(builder, site, size, x, weight);
}

pub(super) fn input_gradient(builder: &mut Builder, site: &Site<'_>) {
    let [weight, dy] = site.inputs();
    let size = filling(site, width(site.input(1)));
    let dy = Factor::matrix(dy, Runs::Depth, size.depth).measured(measure(builder, site, 1));
    launch(builder, site, size, dy, Factor::matrix(weight, Runs::Outer, size.columns));
}

pub(super) fn weight_gradient(builder: &mut Builder, site: &Site<'_>) {
    let [x, dy] = site.inputs();
    let size = filling(site, site.input(0).size() / width(site.input(0)));
    let dy = Factor::matrix(dy, Runs::Outer, size.rows).measured(measure(builder, site, 1));
    launch(builder, site, size, dy, Factor::matrix(x, Runs::Outer, size.columns));
}

pub(super) fn matmul(builder: &mut Builder, site: &Site<'_>) {
    let [a, b] = site.inputs();
    let all = filling(site, width(site.input(0)));
    let rows = site.output().shape[site.output().shape.len() - 2];
    let size = Size { batches: all.rows / rows, rows, ..all };
    let a = Factor::matrix(a, Runs::Depth, size.depth).every(rows * size.depth);
    let b = Factor::matrix(b, Runs::Outer, size.columns).every(size.depth * size.columns);
    let a = a.measured(measure(builder, site, 0));
    let b = b.measured(measure(builder, site, 1));
    launch(builder, site, size, a, b);
}
