//! Disjoint sets of numbers.

/// The numbers below some count, each at first in a set of its own. A set is known by its least member.
pub(crate) struct Sets {
    parents: Vec<usize>,
}

impl Sets {
    pub(crate) fn new(count: usize) -> Self {
        Self { parents: (0..count).collect() }
    }

    fn first(&mut self, mut member: usize) -> usize {
        while self.parents[member] != member {
            self.parents[member] = self.parents[self.parents[member]];
            member = self.parents[member];
        }
        member
    }

    pub(crate) fn join(&mut self, one: usize, other: usize) {
        let [one, other] = [one, other].map(|member| self.first(member));
        self.parents[one.max(other)] = one.min(other);
    }

    /// For each number, the least member of its set.
    pub(crate) fn firsts(&mut self) -> Vec<usize> {
        (0..self.parents.len()).map(|member| self.first(member)).collect()
    }

    /// The members of each set, all in rising order.
    pub(crate) fn into_lists(mut self) -> Vec<Vec<usize>> {
        let mut lists = vec![Vec::new(); self.parents.len()];
        self.firsts().into_iter().enumerate().for_each(|(member, first)| lists[first].push(member));
        lists.retain(|list| !list.is_empty());
        lists
    }
}
