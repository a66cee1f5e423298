//! Generalized IoU (Rezatofighi et al., arXiv 1902.09630).

use fatwood_images::Bounds;

/// One minus the generalized IoU, and its gradient for each edge of `guess`. `epsilon` is added to both divisors.
pub(super) fn giou_loss(guess: Bounds, truth: Bounds, epsilon: f64) -> (f64, [f64; 4]) {
    let guess = <[f32; 4]>::from(guess).map(f64::from);
    let truth = <[f32; 4]>::from(truth).map(f64::from);
    let sides = |edges: [f64; 4]| [0, 1].map(|axis| edges[axis + 2] - edges[axis]);
    let area = |[width, height]: [f64; 2]| width * height;
    // Whether each edge of the guess lies within the truth's.
    let is_inner: [bool; 4] = std::array::from_fn(|edge| (guess[edge] > truth[edge]) == (edge < 2));
    let chosen = |inner: bool| {
        std::array::from_fn(|edge| if is_inner[edge] == inner { guess[edge] } else { truth[edge] })
    };

    let own_sides = sides(guess);
    let shared_sides =
        Some(sides(chosen(true))).filter(|sides| sides.iter().all(|&side| side > 0.0)).unwrap_or_default();
    let hull_sides = sides(chosen(false));
    let shared = area(shared_sides);
    let union = area(own_sides) + area(sides(truth)) - shared;
    let hull = area(hull_sides);
    let loss = 1.0 - shared / (union + epsilon) + (hull - union) / (hull + epsilon);

    let by_union = shared / (union + epsilon).powi(2) - 1.0 / (hull + epsilon);
    let by_shared = -1.0 / (union + epsilon) - by_union;
    let by_hull = (union + epsilon) / (hull + epsilon).powi(2);
    let gradient = std::array::from_fn(|edge| {
        // An area grows by the other side as an edge moves outwards.
        let other = 1 - edge % 2;
        let moved =
            if is_inner[edge] { by_shared * shared_sides[other] } else { by_hull * hull_sides[other] };
        let outwards = by_union * own_sides[other] + moved;
        if edge < 2 { -outwards } else { outwards }
    });
    (loss, gradient)
}
