//! The wheel against a sorted list, in each of its shapes.

use super::{Timer, Wheel};
use crate::time::Instant;
use fastrand::Rng;
use std::boxed::Box;
use std::vec::Vec;

/// A timer's owner is the order in which it was armed.
fn order(timer: &Timer) -> usize {
    // SAFETY: `check` sets it.
    unsafe { timer.owner.get() }.addr()
}

/// From one microsecond to the end of time, evenly in scale.
fn span(random: &mut Rng, most_bits: u32) -> u64 {
    let bits = random.u32(1..=most_bits);
    random.u64(1..=u64::MAX >> (64 - bits))
}

fn check<const BITS: u32, const SLOTS: usize, const WORDS: usize>(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let wheel = Wheel::<BITS, SLOTS, WORDS>::new();
    let most_bits = random.u32(4..=64);
    let mut now = span(&mut random, 64) / 2;
    #[allow(clippy::vec_box, reason = "timers must not move")]
    let mut sorted: Vec<Box<Timer>> = Vec::new();
    let mut next = None;
    for step in 0..600 {
        match random.u8(0..10) {
            0..6 => {
                let deadline = match sorted.len() {
                    count @ 1.. if random.bool() => sorted[random.usize(..count)].deadline,
                    _ => Instant::from_micros(now.saturating_add(span(&mut random, most_bits))),
                };
                let at = sorted.partition_point(|timer| timer.deadline <= deadline);
                sorted.insert(at, Box::new(Timer::new(deadline)));
                sorted[at].owner.set(core::ptr::without_provenance(step));
                // SAFETY: the timer is boxed, and is dropped only once it has left the wheel.
                unsafe { wheel.arm(&sorted[at]) };
            }
            6 if !sorted.is_empty() => {
                assert!(sorted.remove(random.usize(..sorted.len())).disarm(), "seed {seed}");
            }
            _ => {
                now = match next {
                    Some(alarm) if random.bool() => Instant::as_micros(alarm),
                    _ => now.saturating_add(span(&mut random, most_bits) / 8),
                };
                let mut fired = Vec::new();
                next = wheel.expire(Instant::from_micros(now), |timer| fired.push(order(timer)));
                let due = sorted.partition_point(|timer| timer.deadline.as_micros() <= now);
                assert!(sorted.drain(..due).map(|timer| order(&timer)).eq(fired), "seed {seed}");
                assert_eq!(next.is_some(), !sorted.is_empty(), "seed {seed}");
                if let Some(next) = next.map(Instant::as_micros) {
                    let earliest = sorted[0].deadline.as_micros();
                    assert!(now < next && next <= earliest, "seed {seed}");
                    assert!(sorted.len() > 8 || next == earliest, "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn the_wide_wheel_fires_as_a_sorted_list_would() {
    (0..300).for_each(check::<6, 512, 8>);
}

#[test]
fn the_middle_wheel_fires_as_a_sorted_list_would() {
    (0..300).for_each(check::<4, 96, 3>);
}

#[test]
fn the_narrow_wheel_fires_as_a_sorted_list_would() {
    (0..300).for_each(check::<1, 1, 1>);
}
