//! A Kalman filter of constant velocity for a box. Its centre's and its size's coordinates are independent.

// Standard deviations, as shares of the box's size.
const JITTER: f32 = 0.02;
/// For the centre, then for the size.
const MEASUREMENT: [f32; 2] = [0.045, 0.08];
const ACCELERATION: [f32; 2] = [0.007, 0.002];
const FIRST_VELOCITY: [f32; 2] = [0.35, 0.02];

/// The degrees of freedom of the errors' t-distribution: a partly hidden object's box is far off.
const FREEDOM: f32 = 6.0;

#[derive(Clone, Debug)]
pub(super) struct Filter {
    /// The centre's x and y, the width and the height.
    axes: [Axis; 4],
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    value: f32,
    velocity: f32,
    variance: f32,
    covariance: f32,
    velocity_variance: f32,
}

fn centre_and_size([x0, y0, x1, y1]: [f32; 4]) -> [f32; 4] {
    [x0.midpoint(x1), y0.midpoint(y1), (x1 - x0).abs(), (y1 - y0).abs()]
}

/// What each axis's noise is a share of. A thin box is not as exact as its short side suggests.
fn scales([_, _, width, height]: [f32; 4]) -> [f32; 4] {
    let [across, down] = [width.max(height / 2.0), height.max(width / 2.0)].map(|side| side.max(1e-3));
    [across, down, across, down]
}

impl Filter {
    pub(super) fn new(corners: [f32; 4]) -> Self {
        let values = centre_and_size(corners);
        let scales = scales(values);
        let axis = |index: usize| Axis {
            value: values[index],
            velocity: 0.0,
            variance: (MEASUREMENT[index / 2] * scales[index]).powi(2),
            covariance: 0.0,
            velocity_variance: (FIRST_VELOCITY[index / 2] * scales[index]).powi(2),
        };
        Self { axes: std::array::from_fn(axis) }
    }

    pub(super) fn corners(&self) -> [f32; 4] {
        let [x, y, width, height] = self.axes.map(|axis| axis.value);
        [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
    }

    /// Moves on by one frame.
    pub(super) fn predict(&mut self) {
        let scales = self.scales();
        for (index, axis) in self.axes.iter_mut().enumerate() {
            axis.value += axis.velocity;
            axis.variance +=
                2.0 * axis.covariance + axis.velocity_variance + (JITTER * scales[index]).powi(2);
            axis.covariance += axis.velocity_variance;
            axis.velocity_variance += (ACCELERATION[index / 2] * scales[index]).powi(2);
        }
    }

    pub(super) fn correct(&mut self, corners: [f32; 4]) {
        let errors = self.errors(corners);
        for (axis, (error, variance)) in self.axes.iter_mut().zip(errors) {
            let gain = axis.variance / variance;
            let velocity_gain = axis.covariance / variance;
            axis.value += gain * error;
            axis.velocity += velocity_gain * error;
            axis.velocity_variance -= velocity_gain * axis.covariance;
            axis.variance *= 1.0 - gain;
            axis.covariance *= 1.0 - gain;
        }
    }

    /// The squared Mahalanobis distance of a box from the prediction.
    pub(super) fn distance(&self, corners: [f32; 4]) -> f32 {
        self.errors(corners).iter().map(|(error, variance)| error * error / variance).sum()
    }

    /// The negative log-likelihood of a box, up to a constant.
    pub(super) fn surprise(&self, corners: [f32; 4]) -> f32 {
        let surprise = |((error, variance), scale): ((f32, f32), f32)| {
            let spread = variance / (MEASUREMENT[0] * scale).powi(2);
            0.5 * ((FREEDOM + 1.0) * (error * error / variance / FREEDOM).ln_1p() + spread.ln())
        };
        self.errors(corners).into_iter().zip(self.scales()).map(surprise).sum()
    }

    /// For each axis, how far a box is from the prediction, and the variance of that.
    fn errors(&self, corners: [f32; 4]) -> [(f32, f32); 4] {
        let values = centre_and_size(corners);
        let scales = self.scales();
        std::array::from_fn(|index| {
            let axis = &self.axes[index];
            (values[index] - axis.value, axis.variance + (MEASUREMENT[index / 2] * scales[index]).powi(2))
        })
    }

    fn scales(&self) -> [f32; 4] {
        scales(self.axes.map(|axis| axis.value))
    }
}
