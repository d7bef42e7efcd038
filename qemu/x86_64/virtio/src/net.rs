//! The network card.
use crate::{Dma, Found, find};
use cokern::remote::Signal;
use cokern_smoltcp::smoltcp::{
    phy::{self, DeviceCapabilities, Medium},
    time::Instant,
};
use cokern_x86::{Error, Interrupt, Trigger, memory};
use static_cell::StaticCell;
use virtio_drivers::{
    device::net::VirtIONetRaw,
    transport::{DeviceType, SomeTransport},
};

const QUEUE: usize = 128;
/// Room for the longest Ethernet frame behind virtio's header.
const BUFFER: usize = 1536;
const LONGEST_FRAME: usize = 1514;

type Card = VirtIONetRaw<Dma, SomeTransport<'static>, QUEUE>;
type Buffer = &'static mut [u8];

static ATTENTION: Signal = Signal::new();

/// A virtio network card, as a smoltcp device.
pub struct Net {
    card: Card,
    interrupt: Interrupt,
    /// The buffers that the card holds, by their tokens.
    receiving: [Option<Buffer>; QUEUE],
    sending: Sending,
    /// The last frame received, which goes back to the card when the next is asked for.
    lent: Option<Buffer>,
}

struct Sending {
    /// The buffers that the card holds and their frames' lengths, by their tokens.
    busy: [Option<(Buffer, usize)>; QUEUE],
    spare: heapless::Vec<Buffer, QUEUE>,
}

impl Net {
    /// Starts the machine's first card, with buffers from [`memory::take`]. It is given once.
    pub fn open() -> Result<&'static mut Self, Error> {
        // It is too large to move onto a task's stack.
        static NET: StaticCell<Net> = StaticCell::new();
        let Found { transport, line } = find(DeviceType::Network)?;
        let interrupt = Interrupt::register(line, Trigger::High, || ATTENTION.raise())?;
        let mut buffers = memory::take(2 * QUEUE * BUFFER)?.chunks_exact_mut(BUFFER);
        let net = NET.init(Self {
            card: Card::new(transport).map_err(|_| Error::Device)?,
            interrupt,
            receiving: [const { None }; QUEUE],
            sending: Sending {
                busy: [const { None }; QUEUE],
                spare: buffers.by_ref().take(QUEUE).collect(),
            },
            lent: None,
        });
        buffers.for_each(|buffer| net.receive_into(buffer));
        Ok(net)
    }

    /// The card's Ethernet address.
    pub fn mac_address(&self) -> [u8; 6] {
        self.card.mac_address()
    }

    fn receive_into(&mut self, buffer: Buffer) {
        // SAFETY: the buffer is static, and is left alone until the card returns its token.
        let token =
            unsafe { self.card.receive_begin(buffer) }.expect("the queue has room for each buffer");
        self.receiving[usize::from(token)] = Some(buffer);
    }

    /// Takes back the buffers of frames that have gone, and tells whether one is free.
    fn can_send(&mut self) -> bool {
        while let Some(token) = self.card.poll_transmit() {
            let (buffer, length) =
                self.sending.busy[usize::from(token)].take().expect("a token in use");
            // SAFETY: these are the bytes that were sent under this token.
            unsafe { self.card.transmit_complete(token, &buffer[..length]) }
                .expect("the next token");
            _ = self.sending.spare.push(buffer);
        }
        !self.sending.spare.is_empty()
    }
}

impl cokern_smoltcp::Device for Net {
    fn signal(&self) -> &'static Signal {
        &ATTENTION
    }

    fn acknowledge(&mut self) {
        self.card.ack_interrupt();
        self.interrupt.rearm();
    }
}

impl phy::Device for Net {
    type RxToken<'a> = Received<'a>;
    type TxToken<'a> = Sender<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, Sender<'_>)> {
        if let Some(buffer) = self.lent.take() {
            self.receive_into(buffer);
        }
        let token = self.card.poll_receive().filter(|_| self.can_send())?;
        let buffer =
            self.lent.insert(self.receiving[usize::from(token)].take().expect("a token in use"));
        // SAFETY: this is the buffer that the card was given under this token.
        let (start, length) =
            unsafe { self.card.receive_complete(token, buffer) }.unwrap_or((0, 0));
        let frame = buffer.get(start..start + length).unwrap_or_default();
        Some((Received(frame), Sender(&mut self.card, &mut self.sending)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_>> {
        self.can_send().then_some(Sender(&mut self.card, &mut self.sending))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = LONGEST_FRAME;
        capabilities
    }
}

pub struct Received<'a>(&'a [u8]);

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, f: F) -> R {
        f(self.0)
    }
}

pub struct Sender<'a>(&'a mut Card, &'a mut Sending);

impl phy::TxToken for Sender<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, f: F) -> R {
        let Self(card, sending) = self;
        let buffer = sending.spare.pop().expect("a sender is made only when a buffer is free");
        let start = card.fill_buffer_header(buffer).expect("a header fits in a buffer");
        let end = start + length;
        let result = f(&mut buffer[start..end]);
        // SAFETY: the buffer is static, and is left alone until the card returns its token.
        let token = unsafe { card.transmit_begin(&buffer[..end]) }
            .expect("the queue has room for each buffer");
        sending.busy[usize::from(token)] = Some((buffer, end));
        result
    }
}
