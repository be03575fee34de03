//! Interleaved rounds, so that a machine's drift falls on every contender alike.

use anyhow::Result;

/// What one contender gave, round by round.
pub struct Series<T>(Vec<T>);

impl<T> Series<T> {
    pub fn median(&self, figure: impl Fn(&T) -> f64) -> f64 {
        let mut figures: Vec<_> = self.0.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
    }

    /// The least and the greatest.
    pub fn spread(&self, figure: impl Fn(&T) -> f64) -> [f64; 2] {
        [self.least(&figure), -self.least(|it| -figure(it))]
    }

    /// For a fixed cost that is smaller than what a shared machine adds to it.
    pub fn least(&self, figure: impl Fn(&T) -> f64) -> f64 {
        self.0.iter().map(figure).fold(f64::INFINITY, f64::min)
    }
}

/// Measures each contender once in every round. A different one goes first each time.
pub fn interleave<Contender, T, const N: usize>(
    rounds: u32,
    contenders: [Contender; N],
    mut measure: impl FnMut(&Contender) -> Result<T>,
) -> Result<[Series<T>; N]> {
    let mut all = [(); N].map(|()| Series(Vec::new()));
    for round in 0..rounds as usize {
        for index in (0..N).map(|turn| (round + turn) % N) {
            all[index].0.push(measure(&contenders[index])?);
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An outlier does not move the median, whether the count is odd or even.
    #[test]
    fn medians() {
        assert_eq!(Series(vec![90.0, 1.0, 2.0]).median(|figure| *figure), 2.0);
        assert_eq!(Series(vec![90.0, 1.0, 4.0, 2.0]).median(|figure| *figure), 3.0);
    }

    /// The order changes from round to round, and each result still goes to its contender.
    #[test]
    fn rounds_rotate() {
        let mut order = String::new();
        let [a, b] = interleave(2, ['a', 'b'], |name| {
            order.push(*name);
            Ok(*name)
        })
        .unwrap();
        assert_eq!((order.as_str(), a.0, b.0), ("abba", vec!['a'; 2], vec!['b'; 2]));
    }
}
