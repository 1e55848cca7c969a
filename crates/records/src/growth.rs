//! Finds how a rank's need grows with its job's size, from a few sizes.
//!
//! So few points cannot give a curve's exponent. They can choose among the growths that programs
//! have, each of which is a straight line over its own measure of the size.

/// The slowest first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Growth {
    /// A ring, or a stencil.
    Constant,
    /// A tree or a hypercube, which takes a step past each power of two.
    Doublings,
    Logarithm,
    /// The rows and columns of a grid.
    SquareRoot,
    /// An all-to-all.
    Linear,
}

impl Growth {
    const RISING: [Self; 4] = [
        Self::Doublings,
        Self::Logarithm,
        Self::SquareRoot,
        Self::Linear,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::Doublings | Self::Logarithm => "logarithmic",
            Self::SquareRoot => "square-root",
            Self::Linear => "linear",
        }
    }

    fn measure(self, size: Size) -> f64 {
        let ranks = size.ranks as f64;
        match self {
            Self::Constant => 0.0,
            Self::Doublings => size.ranks.next_power_of_two().ilog2().into(),
            // The standard one would make every rank's wrapper load the C library's libm.
            Self::Logarithm => libm::log2(ranks),
            Self::SquareRoot => ranks.sqrt(),
            Self::Linear => (size.ranks - size.local) as f64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub ranks: u64,
    /// Those on a node, which are at most all.
    pub local: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub size: Size,
    pub amount: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    pub growth: Growth,
    pub amount: f64,
    /// Whether the points lie on that growth's curve.
    pub is_regular: bool,
    /// The amount by the fastest growth that fits the points as well.
    pub at_most: f64,
}

/// What is known of an amount, whatever the program.
#[derive(Clone, Copy)]
pub struct Scale {
    /// Two amounts that differ by this much are alike.
    pub noise: f64,
    /// What one more peer takes.
    pub for_peer: f64,
}

/// `points` are two or more, in order of their ranks.
pub fn predict(points: &[Point], scale: Scale, target: Size) -> Prediction {
    let highest = highest_of(points.iter());
    if highest - points[0].amount <= scale.noise {
        return Prediction::of(Growth::Constant, highest, true);
    }
    // No job is to need less than a smaller one did.
    let floor = highest_of(
        points
            .iter()
            .filter(|point| point.size.ranks <= target.ranks),
    );
    let at_target = |line: &Line| line.at(target).max(floor);

    let lines = Growth::RISING.map(|growth| Line::through(points, growth));
    let mut fitting: Vec<Line> = lines.into_iter().flatten().collect();
    fitting.retain(|line| line.worst_miss <= scale.noise);
    // Any curve goes through two points, so they count as the fastest.
    let chosen = if points.len() == 2 {
        fitting.last()
    } else {
        likeliest(&fitting, scale)
    };
    if let Some(line) = chosen {
        return Prediction {
            at_most: fitting.iter().map(at_target).fold(0.0, f64::max),
            ..Prediction::of(line.growth, at_target(line), true)
        };
    }

    let mut prediction = by_last_doubling(points, scale, target);
    let overall = Line::through(points, Growth::Linear);
    prediction.amount = prediction.amount.max(floor);
    prediction.at_most = prediction
        .amount
        .max(overall.as_ref().map_or(0.0, at_target));
    prediction
}

/// For points that lie on no curve. A shorter stretch than a doubling may be flat by chance.
fn by_last_doubling(points: &[Point], scale: Scale, target: Size) -> Prediction {
    let last = points[points.len() - 1];
    let is_half_or_less = |point: &&Point| point.size.ranks * 2 <= last.size.ranks;
    let earlier = *points.iter().rfind(is_half_or_less).unwrap_or(&points[0]);
    if last.amount <= earlier.amount + scale.noise {
        return Prediction::of(Growth::Constant, highest_of(points.iter()), false);
    }
    let in_proportion = last.amount * target.ranks as f64 / last.size.ranks as f64;
    let trend = Line::through(&[earlier, last], Growth::Linear);
    Prediction::of(
        Growth::Linear,
        trend.map_or(in_proportion, |line| line.at(target)),
        false,
    )
}

fn highest_of<'a>(points: impl Iterator<Item = &'a Point>) -> f64 {
    points.map(|point| point.amount).fold(0.0, f64::max)
}

/// Sizes that lie close together fit several growths. At 8, 16 and 24 ranks, a hypercube and an
/// all-to-all both rise in two equal steps. The height of the steps then tells them apart.
fn likeliest(fitting: &[Line], scale: Scale) -> Option<&Line> {
    let with = |growth| fitting.iter().find(|line| line.growth == growth);
    let adds_one_peer = |line: &&Line| line.slope <= scale.for_peer * 1.1;
    let talks_to_most = |line: &&Line| line.slope >= scale.for_peer / 2.0;
    let closest = || {
        fitting
            .iter()
            .min_by(|one, other| one.worst_miss.total_cmp(&other.worst_miss))
    };
    with(Growth::Doublings)
        .filter(adds_one_peer)
        .or(with(Growth::Linear).filter(talks_to_most))
        .or(with(Growth::SquareRoot))
        .or_else(closest)
}

impl Prediction {
    fn of(growth: Growth, amount: f64, is_regular: bool) -> Self {
        Self {
            growth,
            amount,
            is_regular,
            at_most: amount,
        }
    }
}

#[derive(Clone, Copy)]
struct Line {
    growth: Growth,
    start: f64,
    slope: f64,
    worst_miss: f64,
}

impl Line {
    /// By least squares. None if it does not rise.
    fn through(points: &[Point], growth: Growth) -> Option<Self> {
        let x = |point: &Point| growth.measure(point.size);
        let mean =
            |of: &dyn Fn(&Point) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
        let (mean_x, mean_y) = (mean(&x), mean(&|point| point.amount));
        let spread = mean(&|point| (x(point) - mean_x).powi(2));
        let slope = mean(&|point| (x(point) - mean_x) * (point.amount - mean_y)) / spread;
        if spread == 0.0 || slope <= 0.0 {
            return None;
        }
        let start = mean_y - slope * mean_x;
        let misses = points
            .iter()
            .map(|point| (start + slope * x(point) - point.amount).abs());
        Some(Self {
            growth,
            start,
            slope,
            worst_miss: misses.fold(0.0, f64::max),
        })
    }

    fn at(self, size: Size) -> f64 {
        self.start + self.slope * self.growth.measure(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCALE: Scale = Scale {
        noise: 0.4,
        for_peer: 1.0,
    };

    fn size(ranks: u64) -> Size {
        Size { ranks, local: 4 }
    }

    /// The growth, the amount and the most at 1,024 ranks.
    fn from(runs: &[(u64, f64)]) -> (Growth, u64, u64, bool) {
        let point = |(ranks, amount): &(u64, f64)| Point {
            size: size(*ranks),
            amount: *amount,
        };
        let found = predict(&Vec::from_iter(runs.iter().map(point)), SCALE, size(1024));
        let (amount, at_most) = (found.amount.round() as u64, found.at_most.round() as u64);
        (found.growth, amount, at_most, found.is_regular)
    }

    #[test]
    fn each_growth_is_known_from_three_sizes() {
        assert_eq!(
            from(&[(8, 2.0), (16, 2.0), (24, 2.0)]),
            (Growth::Constant, 2, 2, true)
        );
        assert_eq!(
            from(&[(8, 3.0), (32, 5.0), (256, 8.0)]),
            (Growth::Doublings, 10, 10, true)
        );
        assert_eq!(
            from(&[(16, 6.0), (64, 14.0), (144, 22.0)]),
            (Growth::SquareRoot, 62, 62, true)
        );
        assert_eq!(
            from(&[(8, 4.0), (16, 12.0), (24, 20.0)]),
            (Growth::Linear, 1020, 1020, true)
        );
    }

    #[test]
    fn sizes_that_fit_two_growths_give_both() {
        assert_eq!(
            from(&[(8, 1.0), (16, 2.0), (24, 3.0)]),
            (Growth::Doublings, 8, 128, true)
        );
    }

    #[test]
    fn equal_steps_of_a_few_peers_count_as_a_grids() {
        let (growth, amount, at_most, _) = from(&[(8, 1.0), (16, 3.0), (24, 5.0)]);
        assert_eq!((growth, amount, at_most), (Growth::SquareRoot, 57, 255));
    }

    #[test]
    fn two_sizes_that_differ_count_as_the_fastest_growth() {
        assert_eq!(
            from(&[(8, 1.0), (16, 2.0)]),
            (Growth::Linear, 128, 128, true)
        );
    }

    #[test]
    fn irregular_amounts_go_on_as_they_did_over_their_last_doubling() {
        let with_a_flat_end = [
            (16, 12.0),
            (32, 28.0),
            (64, 60.0),
            (128, 124.0),
            (132, 124.0),
        ];
        let (growth, amount, _, is_regular) = from(&with_a_flat_end);
        assert_eq!((growth, amount, is_regular), (Growth::Linear, 964, false));
        let (growth, amount, at_most, _) = from(&[(8, 3.0), (27, 26.0), (64, 26.0)]);
        assert!((growth, amount) == (Growth::Constant, 26) && at_most > 300);
        assert_eq!(
            from(&[(8, 9.0), (16, 5.0), (24, 3.0)]),
            (Growth::Constant, 9, 9, true)
        );
    }
}
