//! The server's codec. It inflates and unpacks as Thrift's does, with bytes that are only counted.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tideweir::buffer::{ReadBuf, WriteBuf};
use tideweir::codec::{Call, Chore, Decoded, Failure, ProtocolError, Room, ServerCodec};
use tideweir::{Bytes, Order};
use tideweir_simulation::KIB;

use crate::ledger::{Ledger, Lesson, Live};
use crate::protocol::{Frame, HEADER, status};
use crate::world::{Kind, METHODS, Script, Venue};

/// More than this is inflated by a chore, and is unpacked off the I/O thread.
const INLINE: usize = 64 * KIB;

pub struct Request {
    pub key: u32,
    pub script: Script,
    pub number: u32,
    pub is_barrier: bool,
    /// When it was decoded, its connection was at the high watermark.
    pub met_high: bool,
    bytes: Live,
    values: Option<Live>,
}

impl Request {
    pub fn is_unpacked(&self) -> bool {
        self.script.decoded == 0 || self.values.is_some()
    }
}

pub struct Response {
    pub status: u32,
    pub size: usize,
    pub bytes: Live,
}

pub struct Tag {
    /// The reply, with the status of its next part.
    reply: Frame,
    number: u32,
    lesson: Lesson,
    /// The largest reply that such a call had had when this one was read.
    known: Option<usize>,
}

pub struct Codec {
    ledger: Arc<Ledger>,
    id: u64,
    chore: Option<Chore>,
    /// What the chore has made of the message at the front.
    inflated: Arc<Mutex<Option<Live>>>,
}

impl Codec {
    pub fn new(ledger: Arc<Ledger>, id: u64) -> Self {
        Self { ledger, id, chore: None, inflated: Arc::default() }
    }

    /// Says whether a request that grows by `expansion` can be taken now, and otherwise leaves a chore.
    fn inflate(&mut self, expansion: usize) -> bool {
        if expansion <= INLINE || self.inflated.lock().take().is_some() {
            return true;
        }
        // A first guess at the size may be too low, and then another chore follows.
        let room = if fastrand::u32(..4) == 0 { expansion / 2 } else { expansion };
        let (ledger, id, inflated) = (self.ledger.clone(), self.id, Arc::downgrade(&self.inflated));
        self.chore = Some(Chore::compute(room, move |_| {
            ledger.world.stir();
            ledger.world.note("a request inflated by a chore", 1);
            let bytes = ledger.allocate(id, room);
            if let Some(inflated) = inflated.upgrade().filter(|_| room == expansion) {
                *inflated.lock() = Some(bytes);
            }
        }));
        false
    }

    fn answer(&self, tag: &Tag, reply: Frame, out: &mut WriteBuf) {
        self.ledger.peer(self.id, |peer| {
            peer.encoded += reply.write(out);
            peer.unanswered.remove(&tag.number);
        });
    }
}

impl ServerCodec for Codec {
    type Request = Request;
    type Response = Response;
    type Tag = Tag;

    fn decode(&mut self, input: &mut ReadBuf, _: &mut WriteBuf) -> Decoded<Self> {
        self.ledger.peer(self.id, |peer| peer.input = input.len());
        let Some(frame) = Frame::peek(input) else {
            if input.len() > INLINE {
                self.ledger.check_memory();
            }
            return Ok(None);
        };
        let (script, limits) = (self.ledger.world.call(frame.key).script, self.ledger.limits);
        if !self.inflate(script.expansion) {
            return Ok(None);
        }
        frame.take(input)?;

        let (is_oneway, streams) = (script.kind == Kind::Oneway, matches!(script.kind, Kind::Streamed { .. }));
        let is_serial = limits.order == Order::Serial || (is_oneway && frame.key % 2 == 0);
        let is_barrier = is_serial || (streams && limits.order == Order::InOrder);
        let pool = if let Venue::Pool(pool) = script.venue { Some(pool) } else { None };
        let size = HEADER + frame.size + script.expansion;
        let lesson = (pool, script.method, (size / KIB).checked_ilog2().map_or(0, |log| log + 1));
        let known = self.ledger.taught(lesson);
        let (number, met_high) = self.ledger.peer(self.id, |peer| {
            (peer.input, peer.decoded) = (input.len(), peer.decoded + 1);
            (peer.next_is_barrier, peer.next_is_packed) = (is_barrier, script.decoded > INLINE);
            peer.next_is_blind = known.is_none();
            peer.oneways_owed += usize::from(is_oneway);
            peer.unanswered.extend((!is_oneway).then_some((peer.decoded, (lesson, size + script.decoded))));
            (peer.decoded, peer.running >= limits.connection_calls.high)
        });
        let bytes = self.ledger.allocate(self.id, size);
        let request = Request { key: frame.key, script, number, is_barrier, met_high, bytes, values: None };
        let reply = Frame { word: status::PART, size: script.reply_size, ..frame };

        let mut call = Call::new(request, Tag { reply, number, lesson, known });
        (call.oneway, call.order) = (is_oneway, is_serial.then_some(Order::Serial));
        call.expansion = script.expansion;
        (call.packed, call.streams) = (script.decoded > 0, streams);
        call.method = pool.map(|pool| u32::from(pool * METHODS + script.method));
        call.timeout = (frame.word > 0).then(|| Duration::from_millis(frame.word.into()));
        Ok(Some(call))
    }

    fn chore(&mut self) -> Option<Chore> {
        self.chore.take()
    }

    /// It learns how much it needs only as it goes, as a real decoder does.
    fn unpack(request: &mut Request, room: &mut Room<'_>) -> Option<usize> {
        let (world, size) = (request.bytes.world(), request.script.decoded);
        world.stir();
        world.check(request.values.is_none(), || "a request was unpacked twice".to_owned());
        world.note("a request unpacked off the I/O thread", u64::from(!room.is_io_thread));
        for so_far in [size / 16, size / 3, size] {
            if room.is_io_thread && so_far > INLINE {
                return None;
            }
            if !room.reserve(so_far) {
                world.note("unpacking tried again with more room", 1);
                return None;
            }
            drop(request.values.take());
            request.values = (so_far == size).then(|| request.bytes.beside(size));
        }
        Some(size)
    }

    fn name(request: &Request) -> &[u8] {
        std::slice::from_ref(&request.script.method)
    }

    fn encode(&mut self, tag: Tag, response: Response, out: &mut WriteBuf) {
        drop(response.bytes);
        self.ledger.teach(tag.lesson, response.size);
        self.answer(&tag, Frame { word: response.status, ..tag.reply }, out);
    }

    fn memory_of(response: &Response) -> usize {
        response.size
    }

    fn encode_failure(&mut self, tag: Tag, failure: Failure, out: &mut WriteBuf) -> Result<(), ProtocolError> {
        let word = match failure {
            Failure::Overloaded => status::REFUSED,
            Failure::NoRoom => {
                self.ledger.judge_no_room(self.id, tag.number, tag.reply.size, tag.known);
                self.ledger.teach(tag.lesson, tag.reply.size);
                self.ledger.world.call(tag.reply.key).found_no_room = true;
                status::NO_ROOM
            }
            _ => status::PANICKED,
        };
        self.answer(&tag, Frame { word, size: 0, ..tag.reply }, out);
        Ok(())
    }

    fn encode_part(&mut self, tag: Option<&mut Tag>, _: Bytes, out: &mut WriteBuf) {
        let Tag { reply, .. } = tag.expect("nothing is pushed");
        self.ledger.peer(self.id, |peer| {
            // Each part that is not wholly sent keeps all of its bytes alive.
            let (len, earlier) =
                (reply.write(out), peer.unsent_parts.min(peer.unsent() + self.ledger.world.setting.largest));
            (peer.encoded, peer.unsent_parts) = (peer.encoded + len, earlier + len);
        });
        reply.word += 1;
    }
}

impl Drop for Codec {
    fn drop(&mut self) {
        let owed = self.ledger.peer(self.id, |peer| {
            (peer.connection, peer.input) = (None, 0);
            peer.unanswered.clear();
            peer.oneways_owed
        });
        let holds = owed == 0 || *self.ledger.was_cut_short.lock();
        self.ledger.world.check(holds, || format!("{owed} oneway calls were read and not finished"));
    }
}
