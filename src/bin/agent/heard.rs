//! The cloud's last word on each topic. Errors never get this far, so they change nothing.

use std::time::Instant;

use lastcall::cloud::Cloud;

use crate::signal::{Due, Signal, Topic};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raised {
    pub cloud: Cloud,
    pub signal: Signal,
    pub since: Instant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Word {
    #[default]
    Unheard,
    Clear,
    Raised(Raised),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Heard([Word; Topic::ALL.len()]);

impl Heard {
    /// Takes in one answer, and tells whether it was news.
    pub fn hear(&mut self, cloud: Cloud, topic: Topic, said: Option<Signal>, now: Instant) -> bool {
        let word = match (said, self.raised(topic)) {
            (None, _) => Word::Clear,
            (Some(signal), Some(old)) if signal.event == old.signal.event => {
                let postponed = !topic.is_advisory() && is_later(signal.due, old.signal.due);
                Word::Raised(if postponed { old } else { Raised { signal, ..old } })
            }
            (Some(signal), _) => Word::Raised(Raised { cloud, signal, since: now }),
        };
        std::mem::replace(&mut self.0[topic as usize], word) != word
    }

    pub fn raised(&self, topic: Topic) -> Option<Raised> {
        match self.0[topic as usize] {
            Word::Raised(raised) => Some(raised),
            Word::Unheard | Word::Clear => None,
        }
    }

    pub fn is_clear(&self, topic: Topic) -> bool {
        self.0[topic as usize] == Word::Clear
    }

    /// The most pressing reason why the machine is going.
    pub fn termination(&self) -> Option<Raised> {
        [Topic::Termination, Topic::PowerOff, Topic::HostMaintenance]
            .into_iter()
            .find_map(|topic| self.raised(topic))
    }

    /// The most pressing reason why it may go.
    pub fn advisory(&self) -> Option<Raised> {
        self.raised(Topic::Rebalance).or(self.raised(Topic::Maintenance))
    }
}

fn is_later(new: Option<Due>, old: Option<Due>) -> bool {
    match (new, old) {
        (Some(Due::Stated(new)), Some(Due::Stated(old))) => new > old,
        (Some(Due::Reckoned(new)), Some(Due::Reckoned(old))) => new > old,
        _ => false,
    }
}
