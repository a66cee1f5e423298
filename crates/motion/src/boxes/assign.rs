//! The assignment of least cost, by shortest augmenting paths over the pairs that are possible.

/// Pairs rows with columns, each at most once, at the least total `cost`: the problem of the Hungarian method.
///
/// A row that is left alone costs `alone`, and `None` forbids a pair. Costs must be finite.
pub fn assign(
    rows: usize,
    columns: usize,
    alone: f32,
    cost: impl Fn(usize, usize) -> Option<f32>,
) -> Vec<(usize, usize)> {
    // Each row has a further column of its own, which stands for being left alone.
    let edges = |row: usize| -> Vec<(usize, f64)> {
        let possible = (0..columns).filter_map(|column| Some((column, cost(row, column)?)));
        let useful = possible.filter(|&(_, cost)| cost < alone).chain([(columns + row, alone)]);
        useful.map(|(column, cost)| (column, cost.into())).collect()
    };
    let mut matching = Matching {
        edges: (0..rows).map(edges).collect(),
        owners: vec![None; columns + rows],
        prices: vec![0.0; columns + rows],
    };
    (0..rows).for_each(|row| matching.add(row));
    (0..columns).filter_map(|column| Some((matching.owners[column]?.row, column))).collect()
}

struct Matching {
    /// For each row, its possible columns with their costs.
    edges: Vec<Vec<(usize, f64)>>,
    owners: Vec<Option<Claim>>,
    /// With these added to the costs, every row has its cheapest column.
    prices: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Claim {
    row: usize,
    cost: f64,
}

/// The best way to a column that is known so far.
#[derive(Clone, Copy)]
struct Way {
    length: f64,
    claim: Claim,
    /// The column that the claiming row would give up.
    from: Option<usize>,
}

impl Matching {
    /// Dijkstra's search from `row` to the nearest free column, which the rows on the way then move towards.
    fn add(&mut self, mut row: usize) {
        let mut ways: Vec<Option<Way>> = vec![None; self.owners.len()];
        let mut is_settled = vec![false; self.owners.len()];
        let mut open = Vec::new();
        let mut from = None;
        let mut base = 0.0;
        let length = loop {
            for &(column, cost) in self.edges[row].iter().filter(|(column, _)| !is_settled[*column]) {
                let length = base + cost + self.prices[column];
                if ways[column].is_none() {
                    open.push(column);
                }
                if ways[column].is_none_or(|way| length < way.length) {
                    ways[column] = Some(Way { length, claim: Claim { row, cost }, from });
                }
            }
            let lengths = open.iter().filter_map(|&column| ways[column]).map(|way| way.length);
            let nearest = lengths.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            let (place, length) = nearest.expect("the new row's own column is free");
            let column = open.swap_remove(place);
            is_settled[column] = true;
            from = Some(column);
            let Some(owner) = self.owners[column] else { break length };
            row = owner.row;
            base = length - owner.cost - self.prices[column];
        };
        for (column, way) in ways.iter().enumerate().filter(|&(column, _)| is_settled[column]) {
            self.prices[column] += way.map_or(0.0, |way| length - way.length);
        }
        while let Some((column, way)) = from.and_then(|column| Some((column, ways[column]?))) {
            self.owners[column] = Some(way.claim);
            from = way.from;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::assign;

    const ALONE: f32 = 12.0;

    fn least(costs: &[Vec<Option<f32>>], taken: u32) -> f32 {
        let Some((row, rest)) = costs.split_first() else { return 0.0 };
        let free = row.iter().enumerate().filter(|(column, _)| taken & 1 << column == 0);
        let totals = free.filter_map(|(column, cost)| Some((*cost)? + least(rest, taken | 1 << column)));
        totals.fold(ALONE + least(rest, taken), f32::min)
    }

    #[test]
    fn the_total_is_that_of_trying_everything() {
        let mut state = 1_u32;
        let mut random = |below: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 16) % below
        };
        for _ in 0..500 {
            let rows = random(6) as usize;
            let columns = random(6) as usize;
            let mut cost = |_| Some(random(20) as f32).filter(|&cost| cost < 15.0);
            let costs: Vec<Vec<_>> = (0..rows).map(|_| (0..columns).map(&mut cost).collect()).collect();
            let pairs = assign(rows, columns, ALONE, |row, column| costs[row][column]);
            let paired: f32 = pairs.iter().map(|&(row, column)| costs[row][column].unwrap()).sum();
            assert_eq!(paired + ALONE * (rows - pairs.len()) as f32, least(&costs, 0), "{costs:?}");
        }
    }
}
