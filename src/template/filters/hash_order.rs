//! The order of a Python set of integers, which is the order that Ansible's `union` and its kin give.
//!
//! It follows from where each number lands in an open hash table. The order of other items differs from run to run.

const SMALLEST: usize = 8;
/// How many slots after the first are tried before the next jump.
const NEIGHBOURS: usize = 9;
const MODULUS: i64 = (1 << 61) - 1;

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Free,
    Vacated,
    Taken(i64),
}

#[derive(Clone)]
pub struct IntegerSet {
    slots: Vec<Slot>,
    len: usize,
    /// The slots that are not free.
    used: usize,
}

impl IntegerSet {
    fn with_slots(count: usize) -> IntegerSet {
        IntegerSet {
            slots: vec![Slot::Free; count],
            len: 0,
            used: 0,
        }
    }

    pub fn of(numbers: impl IntoIterator<Item = i64>) -> IntegerSet {
        let mut set = IntegerSet::with_slots(SMALLEST);
        for number in numbers {
            set.add(number);
        }
        set
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| {
            if let Slot::Taken(number) = slot {
                Some(*number)
            } else {
                None
            }
        })
    }

    /// The slot that has the number, or else the free one that ends the search; and the last vacated one on the way.
    fn search(&self, number: i64) -> (usize, Option<usize>) {
        let mask = self.slots.len() - 1;
        let mut rest = match number % MODULUS {
            -1 => -2,
            hash => hash,
        } as usize;
        let mut start = rest & mask;
        let mut vacated = None;
        loop {
            for index in start..=if start + NEIGHBOURS <= mask {
                start + NEIGHBOURS
            } else {
                start
            } {
                match self.slots[index] {
                    Slot::Vacated => vacated = Some(index),
                    Slot::Taken(other) if other != number => {}
                    _ => return (index, vacated),
                }
            }
            rest >>= 5;
            start = start.wrapping_mul(5).wrapping_add(1).wrapping_add(rest) & mask;
        }
    }

    fn contains(&self, number: i64) -> bool {
        self.slots[self.search(number).0] != Slot::Free
    }

    fn place(&mut self, number: i64) {
        let (found, vacated) = self.search(number);
        if self.slots[found] == Slot::Free {
            self.slots[vacated.unwrap_or(found)] = Slot::Taken(number);
            self.len += 1;
            self.used += usize::from(vacated.is_none());
        }
    }

    fn add(&mut self, number: i64) {
        let used = self.used;
        self.place(number);
        if self.used > used && self.is_crowded(0) {
            self.grow();
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        let (found, _) = self.search(number);
        let is_there = self.slots[found] != Slot::Free;
        if is_there {
            self.slots[found] = Slot::Vacated;
            self.len -= 1;
        }
        is_there
    }

    fn is_crowded(&self, more: usize) -> bool {
        (self.used + more) * 5 >= (self.slots.len() - 1) * 3
    }

    fn grow(&mut self) {
        self.resize(self.len * if self.len > 50_000 { 2 } else { 4 });
    }

    fn resize(&mut self, least: usize) {
        let old = std::mem::replace(
            self,
            IntegerSet::with_slots((least + 1).next_power_of_two().max(SMALLEST)),
        );
        for number in old.iter() {
            self.place(number);
        }
    }

    fn merge(&mut self, other: &IntegerSet) {
        if other.len > 0 && self.is_crowded(other.len) {
            self.resize((self.len + other.len) * 2);
        }
        if self.used == 0 && self.slots.len() == other.slots.len() && other.used == other.len {
            *self = other.clone();
        } else {
            for number in other.iter() {
                self.place(number);
            }
        }
    }

    fn copy(&self) -> IntegerSet {
        let mut copy = IntegerSet::with_slots(SMALLEST);
        copy.merge(self);
        copy
    }

    pub fn union(&self, other: &IntegerSet) -> IntegerSet {
        let mut union = self.copy();
        union.merge(other);
        union
    }

    pub fn intersection(&self, other: &IntegerSet) -> IntegerSet {
        let (smaller, larger) = if other.len > self.len {
            (self, other)
        } else {
            (other, self)
        };
        IntegerSet::of(smaller.iter().filter(|&number| larger.contains(number)))
    }

    pub fn difference(&self, other: &IntegerSet) -> IntegerSet {
        if self.len / 4 <= other.len {
            return IntegerSet::of(self.iter().filter(|&number| !other.contains(number)));
        }
        let mut rest = self.copy();
        for number in other.iter() {
            rest.remove(number);
        }
        if rest.used - rest.len > (rest.slots.len() - 1) / 4 {
            rest.grow();
        }
        rest
    }

    pub fn symmetric_difference(&self, other: &IntegerSet) -> IntegerSet {
        let mut result = other.copy();
        for number in self.iter() {
            if !result.remove(number) {
                result.add(number);
            }
        }
        result
    }
}
