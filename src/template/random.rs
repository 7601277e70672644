//! Random numbers. With a seed they are exactly Python's, so that a cron minute or a salt chosen by
//! `random(seed=inventory_hostname)` stays what it was under Ansible.

use num_bigint::BigUint;
use sha2::{Digest, Sha512};

use crate::value::{Error, Result, Value};

const SIZE: usize = 624;

pub enum Random {
    System,
    /// The state of a Mersenne Twister, and the place of the next word in it.
    Seeded(Box<[u32; SIZE]>, usize),
}

impl Random {
    pub fn new(seed: Option<&Value>) -> Random {
        let Some(seed) = seed else {
            return Random::System;
        };
        let number = match (seed.to_big_int(), seed.as_number()) {
            (Some(number), _) => number.magnitude().to_bytes_be(),
            (None, Some(number)) => float_hash(number).to_be_bytes().to_vec(),
            _ => [
                seed.text().as_bytes(),
                &Sha512::digest(seed.text().as_bytes()),
            ]
            .concat(),
        };
        let significant = &number[number
            .iter()
            .position(|&byte| byte != 0)
            .unwrap_or(number.len() - 1)..];
        let word = |bytes: &[u8]| {
            bytes
                .iter()
                .fold(0, |word, &byte| word << 8 | u32::from(byte))
        };
        Random::Seeded(
            initial_state(&significant.rchunks(4).map(word).collect::<Vec<_>>()).into(),
            0,
        )
    }

    fn word(&mut self) -> Result<u32> {
        let Random::Seeded(state, place) = self else {
            return getrandom::u32().map_err(|cause| {
                Error::new(format!("the system gives no random numbers: {cause}"))
            });
        };
        let joined = state[*place] & 0x8000_0000 | state[(*place + 1) % SIZE] & 0x7fff_ffff;
        let mut word = state[(*place + 397) % SIZE]
            ^ joined >> 1
            ^ if joined & 1 == 1 { 0x9908_b0df } else { 0 };
        (state[*place], *place) = (word, (*place + 1) % SIZE);
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        Ok(word ^ word >> 18)
    }

    /// A number from 0 up to, and without, `limit`.
    pub fn below(&mut self, limit: u64) -> Result<u64> {
        Ok(self
            .below_big(&limit.into())?
            .iter_u64_digits()
            .next()
            .unwrap_or(0))
    }

    pub fn below_big(&mut self, limit: &BigUint) -> Result<BigUint> {
        if limit.bits() == 0 {
            crate::bail!("cannot choose from an empty range");
        }
        loop {
            let mut words = Vec::new();
            for start in (0..limit.bits()).step_by(32) {
                words.push(self.word()? >> (start + 32).saturating_sub(limit.bits()));
            }
            let number = BigUint::new(words);
            if number < *limit {
                return Ok(number);
            }
        }
    }

    pub fn choose<'i, T>(&mut self, items: &'i [T]) -> Result<&'i T> {
        Ok(&items[self.below(items.len() as u64)? as usize])
    }

    pub fn text(&mut self, alphabet: &str, length: usize) -> Result<String> {
        let letters: Vec<char> = alphabet.chars().collect();
        (0..length)
            .map(|_| self.choose(&letters).copied())
            .collect()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) -> Result<()> {
        for index in (1..items.len()).rev() {
            items.swap(index, self.below(index as u64 + 1)? as usize);
        }
        Ok(())
    }
}

/// Python's `hash` of a float: its exact value modulo 2 to the 61st, less 1.
fn float_hash(number: f64) -> u64 {
    let (digits, power, sign) = num_traits::Float::integer_decode(number);
    let hash =
        ((u128::from(digits) << power.rem_euclid(61)) % ((1 << 61) - 1)) as i64 * i64::from(sign);
    (if hash == -1 { -2 } else { hash }) as u64
}

/// The twister's seeding from an array of words.
fn initial_state(key: &[u32]) -> [u32; SIZE] {
    let mixed = |previous: u32, factor: u32| (previous ^ previous >> 30).wrapping_mul(factor);
    let mut state = [19_650_218; SIZE];
    for index in 1..SIZE {
        state[index] = mixed(state[index - 1], 1_812_433_253).wrapping_add(index as u32);
    }
    let mut index = 1;
    let keyed = SIZE.max(key.len());
    for round in 0..keyed + SIZE - 1 {
        let place = round % key.len();
        state[index] = if round < keyed {
            (state[index] ^ mixed(state[index - 1], 1_664_525))
                .wrapping_add(key[place])
                .wrapping_add(place as u32)
        } else {
            (state[index] ^ mixed(state[index - 1], 1_566_083_941)).wrapping_sub(index as u32)
        };
        index += 1;
        if index == SIZE {
            (state[0], index) = (state[SIZE - 1], 1);
        }
    }
    state[0] = 0x8000_0000;
    state
}
