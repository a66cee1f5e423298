//! Writes a fade to the folder `fade`, and reads four small frames of it back.

use fatwood_video_io::ndarray::Array4;
use fatwood_video_io::{Error, ReadOptions, WriteOptions, read_video, write_video};

fn main() -> Result<(), Error> {
    let fade = Array4::from_shape_fn((12, 3, 48, 64), |(frame, ..)| 20 * frame as u8);
    write_video("fade", &fade, &WriteOptions::new())?;
    let clip = read_video::<u8>("fade", 4..8, &ReadOptions::new().resolution([24, 32]))?;
    println!("{:?}, starting at {}", clip.shape(), clip[[0, 0, 0, 0]]);
    Ok(())
}
