//! The workloads that need join handles, which tokio and smol have and Embassy does not.

use std::cell::Cell;
use std::future::pending;

use harness::{FAN_OUT, Row, TickOnDrop, rounds, tick};

use crate::common::{self, leak};
use crate::{Task, cancel_all, join, run, spawn};

/// Runs the row, whether it is one of these or a common one.
pub fn dispatch(row: &Row, load: usize) -> ! {
    match row.name {
        "spawn_join" => run(row, spawn_join()),
        "tree" => run(row, tree(load)),
        "cancel" => run(row, cancel(load)),
        "million" => run(row, million(load)),
        _ => common::dispatch(row, load),
    }
}

async fn spawn_join() {
    for round in rounds() {
        assert!(join(spawn(async move { round })).await == round);
        tick();
    }
}

fn subtree(leaves: usize) -> Task<usize> {
    spawn(async move {
        tick();
        if leaves == 1 {
            return 1;
        }
        let mut total = 0;
        for child in [leaves / FAN_OUT; FAN_OUT].map(subtree) {
            total += join(child).await;
        }
        total
    })
}

async fn tree(leaves: usize) {
    for _ in rounds() {
        assert!(join(subtree(leaves)).await == leaves);
    }
}

async fn cancel(children: usize) {
    let parked = leak(Cell::new(0));
    let mut tasks = Vec::with_capacity(children);
    for round in rounds() {
        let child = async move || {
            let _proof = TickOnDrop;
            parked.set(parked.get() + 1);
            pending().await
        };
        tasks.extend((0..children).map(|_| spawn(async move { child().await })));
        while parked.get() < children {
            embassy_futures::yield_now().await;
        }
        parked.set(0);
        cancel_all(&mut tasks);
        common::until_ticks((round + 1) * children as u64).await;
    }
}

async fn million(count: usize) {
    let task = async move |index| {
        tick();
        common::until_ticks(count as u64).await;
        index
    };
    for _ in rounds() {
        let tasks: Vec<_> =
            (0..count).map(|index| spawn(async move { task(index).await })).collect();
        for (index, task) in tasks.into_iter().enumerate() {
            assert!(join(task).await == index);
        }
    }
}
