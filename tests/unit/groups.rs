//! The order of a wait queue, against a vector.

use super::{Groups, is_alone};
use crate::kernel::list::Linked;
use crate::kernel::{Task, WaitReason, Waiter};
use core::cell::Cell;
use core::ptr;
use fastrand::Rng;
use std::boxed::Box;
use std::vec::Vec;

struct Queue {
    groups: Groups,
    /// One of each priority.
    tasks: &'static [Task; 4],
    #[allow(clippy::vec_box, reason = "a waiter must not move")]
    by_arrival: Vec<Box<Waiter>>,
    heads_compared: Cell<usize>,
}

fn priority(waiter: &Waiter) -> u8 {
    waiter.task.priority.get()
}

impl Queue {
    fn new() -> Self {
        let tasks = Box::leak(Box::new([const { Task::new() }; 4]));
        (1..).zip(&*tasks).for_each(|(priority, task)| task.priority.set(priority));
        Self { groups: Groups::new(), tasks, by_arrival: Vec::new(), heads_compared: Cell::new(0) }
    }

    fn order(&self) -> Vec<&Waiter> {
        let group = |head: &'static Waiter| {
            // SAFETY: each is in the ring of `head`.
            let next =
                move |it: &&Waiter| Some(unsafe { it.next() }).filter(|&it| !ptr::eq(it, head));
            core::iter::successors(Some(head), move |it| if is_alone(it) { None } else { next(it) })
        };
        self.groups.heads().flat_map(group).collect()
    }

    fn change_at_random(&mut self, random: &mut Rng, length: usize) {
        if random.usize(..2 * length) < self.by_arrival.len() {
            let waiter = self.by_arrival.remove(random.usize(..self.by_arrival.len()));
            // SAFETY: every waiter is in the queue.
            return unsafe { self.groups.remove(&waiter) };
        }
        self.by_arrival
            .push(Box::new(Waiter::new(&self.tasks[random.usize(..4)], WaitReason::Send)));
        let waiter = self.by_arrival.last().unwrap();
        waiter.note_priority();
        self.heads_compared.set(self.heads_compared.get() + self.groups.heads().count());
        // SAFETY: the waiter is boxed, and is removed before it is dropped or not used again.
        unsafe {
            if !self.groups.insert_if_empty(waiter) {
                self.groups.insert(waiter, |_| true, |_| ());
            }
        }
    }
}

#[test]
fn waiters_stand_by_priority_then_arrival() {
    let check = |seed| {
        let (mut queue, mut random) = (Queue::new(), Rng::with_seed(seed));
        for _ in 0..300 {
            queue.change_at_random(&mut random, 1 + seed as usize % 40);
            let mut expected: Vec<&Waiter> = queue.by_arrival.iter().map(Box::as_ref).collect();
            expected.sort_by_key(|waiter| !priority(waiter));
            let order = queue.order().into_iter().map(ptr::from_ref);
            assert!(order.eq(expected.into_iter().map(ptr::from_ref)), "seed {seed}");
        }
    };
    (0..200).for_each(check);
}

#[test]
fn joining_takes_as_few_steps_in_a_long_queue_as_in_a_short_one() {
    const CHANGES: usize = 20_000;
    for length in [50, 500, 5_000] {
        let (mut queue, mut random) = (Queue::new(), Rng::with_seed(0));
        (0..CHANGES).for_each(|_| queue.change_at_random(&mut random, length));
        let steps = queue.heads_compared.get();
        assert!(steps <= 4 * CHANGES, "{steps} in a queue of {length}");
    }
}
