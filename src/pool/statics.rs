//! Pools in `.bss`, on heapless's `ObjectPool`.

use super::{FreeList, Slot, Spaced, StackPool};
use crate::arch::GUARD;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr;
use heapless::pool::object::{Object, ObjectBlock, ObjectPool};
use static_cell::StaticCell;

/// Declares `static NAME: StackPool`, with `count` stacks of `size` bytes, all in `.bss`.
///
/// The size is rounded up to the guard's: a page where there is an MMU. The closure and its result
/// are kept on the stack, and with an MMU up to a sixteenth goes to spread the stacks over the cache.
///
/// ```
/// cokern::stack_pool!(pub STACKS, count = 8, size = 256 * 1024);
/// assert_eq!(STACKS.available(), 8);
/// ```
#[macro_export]
macro_rules! stack_pool {
    ($(#[$attribute:meta])* $visibility:vis $name:ident, count = $count:expr, size = $size:expr $(,)?) => {
        $(#[$attribute])*
        $visibility static $name: $crate::StackPool = {
            // Long names, so that they hide none that the two expressions use.
            const COKERN_COUNT: usize = $count;
            const COKERN_SIZE: usize = $size;
            // In a block of their own, where those expressions cannot name them.
            {
                // Only processors with APX have both of these, and stable Rust hides APX itself.
                #[allow(unexpected_cfgs)]
                const _: () = ::core::assert!(
                    $crate::__private::BUILT_FOR_APX
                        || !::core::cfg!(all(target_feature = "sm4", target_feature = "avx512f")),
                    "this crate is built for APX and cokern is not: put the flag in RUSTFLAGS"
                );
                const COKERN_BYTES: usize = $crate::__private::pool_bytes(COKERN_COUNT, COKERN_SIZE);
                $crate::__private::object_pool!(CokernSlots: $crate::__private::Slot);
                static COKERN_STATE: $crate::__private::PoolState = $crate::__private::PoolState::new();
                static COKERN_STACKS: $crate::__private::StaticMemory<COKERN_BYTES> = $crate::__private::StaticMemory::new();
                static COKERN_SLOTS: $crate::__private::StaticSlots<CokernSlots, COKERN_COUNT> =
                    $crate::__private::StaticSlots::new();
                // SAFETY: the memory has that size, and nothing else can name these statics.
                unsafe {
                    $crate::StackPool::new(
                        ::core::stringify!($name),
                        COKERN_COUNT,
                        COKERN_SIZE,
                        COKERN_STACKS.start(),
                        &COKERN_STATE,
                        &COKERN_SLOTS,
                    )
                }
            }
        };
    };
}

/// The bytes of a pool's stacks.
#[doc(hidden)]
#[repr(C)]
pub struct StaticMemory<const BYTES: usize> {
    alignment: <() as AlignedTo<GUARD>>::Marker,
    bytes: UnsafeCell<MaybeUninit<[u8; BYTES]>>,
}

// SAFETY: only the pool reaches the bytes, and it hands each stack to one owner at a time.
unsafe impl<const BYTES: usize> Sync for StaticMemory<BYTES> {}

#[doc(hidden)]
impl<const BYTES: usize> StaticMemory<BYTES> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { alignment: [], bytes: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    pub const fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }
}

/// `repr(align)` takes only a literal, so this looks one up for a constant.
pub trait AlignedTo<const ALIGN: usize> {
    type Marker;
}

macro_rules! alignments {
    ($($name:ident = $align:literal),+) => {$(
        #[repr(align($align))]
        pub struct $name;

        impl AlignedTo<$align> for () {
            type Marker = [$name; 0];
        }
    )+};
}

alignments!(A8 = 8, A16 = 16, A32 = 32, A64 = 64, A128 = 128, A256 = 256, A4K = 4096, A64K = 65536);

/// A pool's slots. The free ones are in the heapless pool `P`; a taken one holds its own `Object`.
#[doc(hidden)]
pub struct StaticSlots<P, const COUNT: usize> {
    blocks: [StaticCell<ObjectBlock<Slot>>; COUNT],
    pool: PhantomData<fn() -> P>,
}

#[doc(hidden)]
impl<P, const COUNT: usize> StaticSlots<P, COUNT> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self { blocks: [const { StaticCell::new() }; COUNT], pool: PhantomData }
    }
}

impl<P, const COUNT: usize> Spaced for StaticSlots<P, COUNT> {
    const SPACING: usize = size_of::<StaticCell<ObjectBlock<Slot>>>();
}

impl<P: ObjectPool<Data = Slot>, const COUNT: usize> FreeList for StaticSlots<P, COUNT> {
    unsafe fn create(&self, pool: &'static StackPool, index: usize) -> &'static Slot {
        // SAFETY: this is a static, and the index is in range and new. Under the pool's
        // lock, nobody else can take the block that is added.
        unsafe {
            let cell = &*ptr::from_ref(self.blocks.get_unchecked(index));
            let place = cell.try_uninit().unwrap_unchecked();
            P::manage(place.write(ObjectBlock::new(Slot::new(pool, index))));
            self.take().unwrap_unchecked()
        }
    }

    #[inline]
    fn take(&self) -> Option<&'static Slot> {
        let object = P::request()?;
        // SAFETY: the block is static, and stays out of the pool until `give` drops the object.
        unsafe {
            let slot: &'static Slot = &*ptr::from_ref(&*object);
            slot.token::<Object<P>>().write(object);
            Some(slot)
        }
    }

    unsafe fn give(&self, slot: &'static Slot) {
        // SAFETY: `take` wrote the object.
        drop(unsafe { slot.token::<Object<P>>().read() });
    }
}
