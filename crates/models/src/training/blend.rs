//! Weighs the two parts of a model by how they do on validation rows.

use crate::network::Scored;

/// The weights before any validation.
pub(super) const EVEN: [f32; 2] = [0.5, 0.5];
/// The pull toward those. A thousand rows overrule it, and a dozen do not.
const PRIOR: f64 = 10.0;
const NEWTON_STEPS: usize = 8;

/// The weights of the parts' logits that fit the `rows` best.
pub(super) fn fit(rows: &[Scored], is_regression: bool) -> [f32; 2] {
    let mut blend = EVEN.map(f64::from);
    for _ in 0..NEWTON_STEPS {
        let mut gradient = [0, 1].map(|part| PRIOR * (blend[part] - f64::from(EVEN[part])));
        // The entries (0, 0), (0, 1) and (1, 1).
        let mut hessian = [PRIOR, 0.0, PRIOR];
        for row in rows {
            let [a, b] = row.parts.map(f64::from);
            let logit = blend[0] * a + blend[1] * b;
            let probability = 1.0 / (1.0 + libm::exp(-logit));
            let (predicted, curvature) =
                if is_regression { (logit, 1.0) } else { (probability, probability * (1.0 - probability)) };
            let error = f64::from(row.weight) * (predicted - f64::from(row.label));
            let curvature = f64::from(row.weight) * curvature;
            gradient = [gradient[0] + error * a, gradient[1] + error * b];
            hessian = [
                hessian[0] + curvature * a * a,
                hessian[1] + curvature * a * b,
                hessian[2] + curvature * b * b,
            ];
        }
        let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
        let step = [
            hessian[2] * gradient[0] - hessian[1] * gradient[1],
            hessian[0] * gradient[1] - hessian[1] * gradient[0],
        ];
        // Far from the best weights a full step could overshoot.
        let length = determinant.max(2.0 * step[0].hypot(step[1]));
        blend = [blend[0] - step[0] / length, blend[1] - step[1] / length];
    }
    if blend.iter().all(|weight| weight.is_finite()) { blend.map(|weight| weight as f32) } else { EVEN }
}
