//! A model of an engine such as vLLM: so many slots, a queue for them, and a cache of prompts.

use std::collections::VecDeque;

use hashlink::LinkedHashMap;

use crate::schedule::Sample;

pub(super) const TICK: f64 = 0.005;
pub(super) const SLOTS: usize = 8;
const CAPACITY: u64 = 64_000;
const TOKENS_A_SECOND: f64 = 16_000.0;
/// The seconds before any first token, and for each later one.
const OVERHEAD: f64 = 0.03;
const EACH_TOKEN: f64 = 0.02;

/// The pieces of a prompt, each with an ID of all up to its end, and its tokens.
pub(super) type Prompt = Vec<(u64, u64)>;

pub(super) enum Event {
    FirstToken,
    End,
}

struct Running {
    request: usize,
    /// The seconds that are left of each phase.
    prefill: f64,
    overhead: f64,
    decode: f64,
}

pub(super) struct Engine {
    pub speed: f64,
    /// Whether one prompt delays the next, as on a GPU.
    is_serial: bool,
    waiting: VecDeque<(usize, Prompt, u64)>,
    running: Vec<Running>,
    cache: LinkedHashMap<u64, u64>,
    generated: f64,
}

impl Engine {
    pub fn new(is_serial: bool) -> Self {
        Self {
            speed: 1.0,
            is_serial,
            waiting: VecDeque::new(),
            running: Vec::new(),
            cache: LinkedHashMap::new(),
            generated: 0.0,
        }
    }

    pub fn take(&mut self, request: usize, prompt: &Prompt, output: u64) {
        self.waiting.push_back((request, prompt.clone(), output));
    }

    pub fn load(&self) -> usize {
        self.running.len() + self.waiting.len()
    }

    pub fn sample(&self) -> Sample {
        Sample {
            running: self.running.len() as u32,
            waiting: self.waiting.len() as u32,
            is_full: !self.waiting.is_empty(),
            capacity: Some(CAPACITY as f64),
            cache_use: self.running.iter().map(|it| it.decode).sum::<f64>() / 1e3,
            generated: self.generated,
            ..Sample::default()
        }
    }

    pub fn tick(&mut self) -> Vec<(usize, Event)> {
        while self.running.len() < SLOTS
            && let Some((request, prompt, output)) = self.waiting.pop_front()
        {
            let uncached = self.cache(&prompt) as f64;
            self.running.push(Running {
                request,
                prefill: uncached / TOKENS_A_SECOND,
                overhead: OVERHEAD,
                decode: output as f64 * EACH_TOKEN,
            });
        }
        let (time, mut events) = (TICK * self.speed, Vec::new());
        let mut for_prefill = time;
        self.running.retain_mut(|it| {
            if it.prefill > 0.0 {
                let spent = it.prefill.min(for_prefill);
                it.prefill -= spent;
                for_prefill -= if self.is_serial { spent } else { 0.0 };
            } else if it.overhead > 0.0 {
                it.overhead -= time;
                events.extend((it.overhead <= 0.0).then_some((it.request, Event::FirstToken)));
            } else {
                (it.decode, self.generated) = (it.decode - time, self.generated + time);
                events.extend((it.decode <= 0.0).then_some((it.request, Event::End)));
            }
            it.decode > 0.0
        });
        events
    }

    /// Returns the tokens that were not there.
    fn cache(&mut self, prompt: &Prompt) -> u64 {
        let missing = prompt
            .iter()
            .skip_while(|(id, _)| self.cache.contains_key(id));
        let uncached = missing.map(|(_, tokens)| tokens).sum();
        for (id, tokens) in prompt.iter().rev() {
            self.cache.insert(*id, *tokens);
        }
        while self.cache.values().sum::<u64>() > CAPACITY {
            self.cache.pop_front();
        }
        uncached
    }
}
