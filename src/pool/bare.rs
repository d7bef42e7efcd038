//! Without `std` there are no simulations, so each pool serves for itself.

use super::StackPool;

#[inline(always)]
pub fn stand_in(pool: &'static StackPool) -> &'static StackPool {
    pool
}
