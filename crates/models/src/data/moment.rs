//! A time in the 31 bits that a token has for a number.
//!
//! It is an `f32` of the seconds from its column's origin, whose low bits give way to the weekday and the hour. The
//! 14 bits of fraction that remain are ample for a hundred bins.

use halfstep_io::records::Time;

use super::values::coarse;

/// The bits that hold the weekday and the hour, and the last one, which a token drops.
pub(crate) const CALENDAR_BITS: u32 = 0x1ff;
const NO_WEEKDAY: u32 = 7;
const NO_HOUR: u32 = 24;

pub(super) fn pack(time: Time, origin: f64) -> f32 {
    let weekday = time.weekday.map_or(NO_WEEKDAY, u32::from);
    let hour = time.hour.map_or(NO_HOUR, u32::from);
    let calendar = weekday * (NO_HOUR + 1) + hour;
    f32::from_bits(seconds(coarse(time.seconds - origin)).to_bits() | calendar << 1)
}

/// The seconds from the origin.
pub(super) fn seconds(moment: f32) -> f32 {
    f32::from_bits(moment.to_bits() & !CALENDAR_BITS)
}

pub(super) fn weekday(moment: f32) -> Option<u64> {
    let weekday = calendar(moment)? / (NO_HOUR + 1);
    if weekday < NO_WEEKDAY { Some(weekday.into()) } else { None }
}

pub(super) fn hour(moment: f32) -> Option<u64> {
    let hour = calendar(moment)? % (NO_HOUR + 1);
    if hour < NO_HOUR { Some(hour.into()) } else { None }
}

/// A missing value and a word are not finite, and have none.
fn calendar(moment: f32) -> Option<u32> {
    if moment.is_finite() { Some((moment.to_bits() & CALENDAR_BITS) >> 1) } else { None }
}
