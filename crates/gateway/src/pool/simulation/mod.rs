//! A pool's queue and scheduler against modelled engines, in simulated time. The same seeded
//! requests also go to the pod with the fewest, which is what most proxies do.

mod engine;
mod run;

use self::engine::{Prompt, SLOTS, TICK};
use self::run::{Policy, Request, Run, p90};

const SECONDS: f64 = 30.0;

/// So many requests a second, at random times.
fn arrivals(
    seed: u64,
    rate: f64,
    mut prompt: impl FnMut(&mut fastrand::Rng) -> Prompt,
) -> Vec<Request> {
    let (mut random, mut at, mut all) = (fastrand::Rng::with_seed(seed), 0.0, Vec::new());
    while at < SECONDS {
        at -= (1.0 - random.f64()).ln() / rate;
        all.push(Request {
            at,
            prompt: prompt(&mut random),
            output: random.u64(10..50),
            is_stream: true,
            caller: 0,
            priority: 0,
        });
    }
    all
}

fn shared_prompts(seed: u64, rate: f64, count: u64) -> Vec<Request> {
    arrivals(seed, rate, |it| {
        vec![(it.u64(..count), 3000), (it.u64(..), 100)]
    })
}

fn chats(seed: u64) -> Vec<Request> {
    let mut all = vec![Prompt::new(); 60];
    arrivals(seed, 25.0, |random| {
        let chat = &mut all[random.usize(..60)];
        if chat.len() >= 12 {
            chat.clear();
        }
        chat.push((random.u64(..), if chat.is_empty() { 1000 } else { 250 }));
        chat.clone()
    })
}

fn mixed(seed: u64) -> Vec<Request> {
    arrivals(seed, 20.0, |it| {
        vec![(it.u64(..), if it.u8(..20) == 0 { 20_000 } else { 200 })]
    })
}

#[test]
fn first_tokens_come_sooner_than_from_the_least_loaded_pod() {
    for (name, requests, slowest, most) in [
        ("shared prompts", shared_prompts(1, 25.0, 40), 1.0, 0.3),
        ("chats", chats(2), 1.0, 0.7),
        ("mixed lengths", mixed(3), 1.0, 1.1),
        ("one hot prefix", shared_prompts(4, 30.0, 1), 1.0, 1.1),
        ("a slow pod", shared_prompts(5, 25.0, 40), 0.25, 0.6),
    ] {
        for is_serial in [true, false] {
            let [ours, theirs] = [Policy::Scheduler, Policy::FewestRequests].map(|policy| {
                let mut run = Run::new(policy, 4, is_serial);
                run.engines[0].speed = slowest;
                run.play(&requests, |_, _| ());
                p90(run.outcomes().filter(|(request, _)| request.at > 8.0))
            });
            assert!(
                ours <= theirs * most,
                "{name}, serial: {is_serial}: {ours} against {theirs}"
            );
        }
    }
}

#[test]
fn a_flood_waits_at_the_gateway_and_hardly_delays_another_caller() {
    for (is_serial, priority) in [(true, 0), (false, 0), (true, 1)] {
        let mut calm = arrivals(1, 2.0, |it| vec![(it.u64(..), 1000)]);
        calm.iter_mut()
            .for_each(|it| (it.caller, it.priority) = (1, priority));
        let mut all = [
            calm.clone(),
            arrivals(2, 60.0, |it| vec![(it.u64(..), 1000)]),
        ]
        .concat();
        all.sort_by(|one, other| one.at.total_cmp(&other.at));
        let [alone, flooded] = [&calm, &all].map(|requests| {
            let mut run = Run::new(Policy::Scheduler, 2, is_serial);
            let mut overfull = 0.0;
            run.play(requests, |run, _| {
                overfull += TICK * f64::from(run.engines.iter().any(|it| it.load() > SLOTS + 1));
            });
            // Only while it finds out what fills an engine.
            assert!(overfull < 2.0, "{overfull}");
            p90(run
                .outcomes()
                .filter(|(it, _)| it.caller == 1 && it.at > 3.0))
        });
        assert!(
            flooded <= 2.0 * alone,
            "serial: {is_serial}: {flooded} against {alone}"
        );
    }
}

#[test]
fn a_new_pod_gets_its_share_of_new_conversations_and_few_of_the_others() {
    let mut run = Run::new(Policy::Scheduler, 4, true);
    run.play(&chats(7), |run, second| {
        if second >= 15.0 && run.engines.len() == 4 {
            run.add_pod();
        }
    });
    let share = |is_chosen: &dyn Fn(&Request) -> bool| {
        let chosen = Vec::from_iter(run.outcomes().filter(|(request, _)| is_chosen(request)));
        chosen.iter().filter(|(_, it)| it.pod == 4).count() as f64 / chosen.len() as f64
    };
    let taken = share(&|it| (15.0..18.0).contains(&it.at) && it.prompt.len() > 2);
    let given = share(&|it| it.at > 15.0 && it.prompt.len() == 1);
    assert!(taken < 0.1 && given > 0.2, "{taken} {given}");
}

#[test]
fn a_pod_that_hangs_is_set_aside_even_if_nothing_streams() {
    let mut requests = arrivals(9, 1.0, |it| vec![(it.u64(..), 100)]);
    requests
        .iter_mut()
        .for_each(|it| (it.at, it.is_stream) = (it.at * 4.0, false));
    let mut run = Run::new(Policy::Scheduler, 1, true);
    let mut distrusted = Vec::new();
    run.play(&requests, |run, second| {
        run.engines[0].speed = if (20.0..150.0).contains(&second) {
            0.0
        } else {
            1.0
        };
        distrusted.extend((!run.has_trusted_pod).then_some(second));
    });
    assert!(!distrusted.is_empty() && distrusted.iter().all(|it| (80.0..151.0).contains(it)));
}

#[test]
fn a_pod_that_hangs_soon_gets_nothing_more() {
    let mut run = Run::new(Policy::Scheduler, 4, true);
    run.play(&shared_prompts(8, 15.0, 8), |run, second| {
        run.engines[0].speed = if (10.0..SECONDS).contains(&second) {
            0.0
        } else {
            1.0
        };
    });
    let sent = run.outcomes().filter(|(_, outcome)| outcome.pod == 0);
    let (before, after): (Vec<_>, Vec<_>) = sent.partition(|(it, _)| it.at < 10.0);
    let late = after
        .iter()
        .filter(|(it, _)| (12.0..SECONDS).contains(&it.at));
    assert!(before.len() > 10 && late.count() == 0);
}
