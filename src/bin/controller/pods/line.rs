//! The nodes that wait for the list of their pods. Those with a notice go first.

use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Line {
    names: BTreeMap<Place, String>,
    places: HashMap<String, Place>,
    joined: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    can_wait: bool,
    number: u64,
}

impl Line {
    /// One that waits already loses no ground, or a watch that keeps starting anew would never let
    /// the last have their turn.
    pub fn join(&mut self, name: &str, has_notice: bool) {
        self.joined += 1;
        let last = Place { can_wait: !has_notice, number: self.joined };
        let place = self.places.get(name).map_or(last, |place| last.min(*place));
        self.leave(name);
        self.places.insert(name.into(), place);
        self.names.insert(place, name.into());
    }

    pub fn has(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    pub fn first(&self) -> Option<&String> {
        self.names.values().next()
    }

    pub fn leave(&mut self, name: &str) {
        if let Some(place) = self.places.remove(name) {
            self.names.remove(&place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_go_first_and_no_node_falls_behind_by_joining_again() {
        // A capital has a notice.
        for (joining, listed) in
            [("abc", "abc"), ("abCD", "cdab"), ("abcBA", "bac"), ("abcba", "abc"), ("ABA", "ab")]
        {
            let mut line = Line::default();
            for node in joining.chars() {
                line.join(&node.to_lowercase().to_string(), node.is_uppercase());
            }
            let next = || line.first().cloned().inspect(|name| line.leave(name));
            assert_eq!(std::iter::from_fn(next).collect::<String>(), listed, "{joining}");
        }
    }
}
