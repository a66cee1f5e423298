//! A validation share for data that has none.

use rand::seq::SliceRandom;

use super::Collection;
use crate::batches::random::{Purpose, generator};
use crate::{Error, Result};

impl Collection {
    /// Divides the items in two: the rest, and a `share` of each class that `seed` chooses. Both keep their order.
    ///
    /// A clip goes to one side whole. With a share above 0, a class of two or more items has some on each side;
    /// a class of one stays in the rest.
    ///
    /// # Errors
    ///
    /// If `share` is not at least 0 and below 1.
    pub fn hold_out(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        if !(0.0..1.0).contains(&share) {
            let cause = format_args!("the share to hold out must be at least 0 and below 1, not {share}");
            return Err(Error::invalid_argument(cause));
        }
        let mut classes = vec![Vec::new(); self.classes.len()];
        self.items().for_each(|item| classes[self.labels[item.start] as usize].push(item));
        let mut held = vec![false; self.len()];
        for (label, items) in classes.iter_mut().enumerate().filter(|(_, items)| items.len() > 1) {
            let count = (items.len() as f64 * share).round() as usize;
            let count = count.clamp(usize::from(share > 0.0), items.len() - 1);
            items.shuffle(&mut generator(Purpose::HoldOut, seed, 0, label));
            items[..count].iter().for_each(|item| held[item.clone()].fill(true));
        }
        let side = |wanted| self.select((0..self.len()).filter(|&index| held[index] == wanted));
        Ok((side(false), side(true)))
    }
}
