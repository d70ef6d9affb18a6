//! A decoded picture, and what is done to it.

/// Rows of pixels, with one byte for each channel.
pub struct Pixels {
    pub width: usize,
    pub height: usize,
    /// Grey, grey and alpha, RGB, or RGBA.
    pub channels: usize,
    pub bytes: Vec<u8>,
}

impl Pixels {
    /// An RGB copy on white, with no side longer than `side`. Each pixel is the mean of the area that it covers.
    pub fn within(&self, side: usize) -> Self {
        let longest = self.width.max(self.height);
        let scaled = |length: usize| (length as u64 * side.min(longest) as u64 / longest as u64).max(1) as usize;
        let (width, height) = (scaled(self.width), scaled(self.height));
        let columns: Vec<Vec<(usize, f32)>> = (0..width).map(|x| shares(x, width, self.width)).collect();
        let mut bytes = Vec::with_capacity(width * height * 3);
        let mut sums = vec![[0.0; 3]; self.width];
        for y in 0..height {
            sums.fill([0.0; 3]);
            for (row, share) in shares(y, height, self.height) {
                let row = &self.bytes[row * self.width * self.channels..][..self.width * self.channels];
                for (sum, pixel) in sums.iter_mut().zip(row.chunks_exact(self.channels)) {
                    add(sum, on_white(pixel), share);
                }
            }
            for column in &columns {
                let mut sum = [0.5; 3];
                for (x, share) in column {
                    add(&mut sum, sums[*x], *share);
                }
                bytes.extend_from_slice(&[sum[0] as u8, sum[1] as u8, sum[2] as u8]);
            }
        }
        Self { width, height, channels: 3, bytes }
    }

    /// Undoes an Exif orientation, from 1 to 8.
    pub fn upright(self, orientation: u32) -> Self {
        let (last_x, last_y) = (self.width - 1, self.height - 1);
        let (width, height) = if orientation >= 5 { (self.height, self.width) } else { (self.width, self.height) };
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for y in 0..height {
            for x in 0..width {
                let (x, y) = match orientation {
                    2 => (last_x - x, y),
                    3 => (last_x - x, last_y - y),
                    4 => (x, last_y - y),
                    5 => (y, x),
                    6 => (y, last_y - x),
                    7 => (last_x - y, last_y - x),
                    8 => (last_x - y, x),
                    _ => return self,
                };
                bytes.extend_from_slice(&self.bytes[(y * self.width + x) * self.channels..][..self.channels]);
            }
        }
        Self { width, height, channels: self.channels, bytes }
    }
}

/// The old pixels that new pixel `index` covers along one side, and the share of it that each makes up.
fn shares(index: usize, new_length: usize, old_length: usize) -> Vec<(usize, f32)> {
    let step = old_length as f64 / new_length as f64;
    let (start, end) = (index as f64 * step, (index + 1) as f64 * step);
    let share = |old: usize| ((end.min(old as f64 + 1.0) - start.max(old as f64)) / step) as f32;
    (start as usize..(end.ceil() as usize).min(old_length)).map(|old| (old, share(old))).collect()
}

#[inline(always)]
fn add(sum: &mut [f32; 3], [red, green, blue]: [f32; 3], share: f32) {
    *sum = [sum[0] + red * share, sum[1] + green * share, sum[2] + blue * share];
}

#[inline(always)]
fn on_white(pixel: &[u8]) -> [f32; 3] {
    let blend = |value: u8, alpha: u8| 255.0 - f32::from(255 - value) * f32::from(alpha) / 255.0;
    match *pixel {
        [red, green, blue] => [red.into(), green.into(), blue.into()],
        [red, green, blue, alpha] => [blend(red, alpha), blend(green, alpha), blend(blue, alpha)],
        [grey, alpha] => [blend(grey, alpha); 3],
        _ => [pixel[0].into(); 3],
    }
}
