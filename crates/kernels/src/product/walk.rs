use std::mem::MaybeUninit;

/// The offsets that up to three nested loops visit, each with its own step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Walk {
    /// A count and a step for each loop, the innermost first. Unused loops run once.
    loops: [(usize, usize); 3],
}

impl Walk {
    pub(crate) fn line(count: usize, step: usize) -> Self {
        Self { loops: [(count, step), (1, 0), (1, 0)] }
    }

    /// Each argument is a count and a step.
    pub(crate) fn grid(outer: (usize, usize), (count, step): (usize, usize)) -> Self {
        Self::line(count, step).repeat(outer.0, outer.1)
    }

    /// This walk `count` times, each `step` further on.
    pub(crate) fn repeat(mut self, count: usize, step: usize) -> Self {
        let used = self.loops.iter().rposition(|&(count, _)| count != 1);
        match used.map(|level| (level, self.loops[level])) {
            _ if count == 1 => {}
            None => self.loops[0] = (count, step),
            Some((level, (inner, inner_step))) if Some(step) == inner.checked_mul(inner_step) => {
                self.loops[level].0 = inner.strict_mul(count);
            }
            Some((level, _)) => self.loops[level + 1] = (count, step),
        }
        self
    }

    pub(crate) fn len(self) -> usize {
        self.loops.iter().fold(1, |len, &(count, _)| count.strict_mul(len))
    }

    /// The largest offset of a walk that is not empty.
    pub(super) fn reach(self) -> usize {
        self.loops
            .iter()
            .fold(0, |reach, &(count, step)| count.strict_sub(1).strict_mul(step).strict_add(reach))
    }

    pub(super) fn start(self) -> Cursor {
        Cursor { walk: self, place: [0; 3] }
    }
}

/// A position on a [`Walk`].
pub(super) struct Cursor {
    walk: Walk,
    place: [usize; 3],
}

impl Cursor {
    /// Lists the next `count` offsets in `table`.
    #[inline(always)]
    pub(super) fn take<'a>(&mut self, count: usize, table: &'a mut [MaybeUninit<usize>]) -> &'a [usize] {
        let [(along, step), (lines, line_step), (_, plane_step)] = self.walk.loops;
        let [i, j, k] = &mut self.place;
        let mut rest = &mut table[..count];
        while !rest.is_empty() {
            let (line, mut offset);
            (line, rest) = rest.split_at_mut(rest.len().min(along - *i));
            offset = *i * step + *j * line_step + *k * plane_step;
            for entry in line.iter_mut() {
                entry.write(offset);
                offset = offset.wrapping_add(step);
            }
            *i += line.len();
            if *i == along {
                (*i, *j, *k) = if *j + 1 == lines { (0, 0, *k + 1) } else { (0, *j + 1, *k) };
            }
        }
        // SAFETY: the loop wrote each of these.
        unsafe { table[..count].assume_init_ref() }
    }
}
