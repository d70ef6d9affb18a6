//! The transformations that place a glyph on its page.

pub type Point = (f64, f64);

/// `[a b c d e f]`, as a PDF writes it.
#[derive(Clone, Copy)]
pub struct Matrix(pub [f64; 6]);

impl Matrix {
    pub const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    /// This transformation, followed by `outer`.
    pub fn then(self, outer: Self) -> Self {
        let [a, b, c, d, e, f] = self.0;
        let ((a, b), (c, d), (e, f)) = (outer.vector((a, b)), outer.vector((c, d)), outer.point((e, f)));
        Self([a, b, c, d, e, f])
    }

    /// This transformation, with its origin moved to `point`.
    pub fn moved_to(self, (x, y): Point) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y]).then(self)
    }

    pub fn vector(self, (x, y): Point) -> Point {
        let [a, b, c, d, ..] = self.0;
        (a * x + c * y, b * x + d * y)
    }

    pub fn point(self, point: Point) -> Point {
        let (x, y) = self.vector(point);
        (x + self.0[4], y + self.0[5])
    }
}
