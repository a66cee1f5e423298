//! More clients than the queue holds, of whom a fifth misbehave. `bench/overload.py` does the same for ten minutes.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::client::head;
use super::protocol::{binary, parts};
use super::*;

const CLIENTS: u8 = 32;
const REQUESTS: u8 = 25;
const QUEUE: usize = 8;

/// A client that is none of the others, and whose every request is its own. It leaves some connections stalled.
fn client(address: SocketAddr, number: u8, answered: &AtomicUsize) -> Vec<Client> {
    let mut rng = ChaCha8Rng::seed_from_u64(number.into());
    let mut client = Client::new(address);
    let mut stalled = Vec::new();
    // It tries again, as `Retry-After` asks, but sooner.
    let mut insist = |line: &str, body: &[u8]| loop {
        match client.request(line, body).reply().unwrap() {
            reply if reply.status == 503 => thread::sleep(Duration::from_millis(5)),
            reply => return reply,
        }
    };
    for turn in 0..REQUESTS {
        let own = [number, turn, 0];
        let png = flat(own, rng.random_range(1..9));
        match rng.random_range(0..25) {
            0 => insist("POST /predict", &png[..rng.random_range(1..40)]).assert_refused(400, ""),
            1 => insist("POST /predict", &flat(own, 20)).assert_refused(413, "20x20"),
            2 => ask(address, "POST /predict", &[0; 20_000]).assert_refused(413, "bytes"),
            3 => {
                stalled.push(Client::new(address));
                stalled.last_mut().unwrap().send(head("POST /predict", png.len())).send(&png[..9]);
            }
            // It leaves without its answer.
            4 => _ = Client::new(address).request("POST /predict", &png),
            5..10 => {
                let colours = vec![own.map(|byte| -f32::from(byte)); rng.random_range(1..12)];
                let (line, body) = binary(&colours);
                assert_eq!(parts(&insist(&line, &body)).1, colours.concat());
            }
            _ => {
                assert_eq!(colour(&insist("POST /predict", &png)), own);
                answered.fetch_add(1, Relaxed);
            }
        }
    }
    stalled
}

#[test]
fn under_overload_every_answer_belongs_to_its_request() {
    let (model, gate) = colour_meter(2);
    let (_server, address) = listen(
        Service::builder(model)
            .max_queue(QUEUE)
            .max_bytes(10_000)
            .max_pixels(100)
            .timeout(Duration::from_secs(3600)),
    );
    let answered = &AtomicUsize::new(0);
    let stalled: Vec<_> = thread::scope(|threads| {
        let held = gate.lock.lock().unwrap();
        let clients: Vec<_> =
            (0..CLIENTS).map(|number| threads.spawn(move || client(address, number, answered))).collect();
        wait_until(|| metric(address, r#"requests_total{route="predict",status="503"}"#) > 0.0);
        drop(held);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert!(answered.load(Relaxed) > 400 && stalled.len() > 10);
    assert!(gate.batches().iter().any(|&size| size > 1));
    wait_until(|| metric(address, "queued_requests") == 0.0);
    assert_eq!(colour(&ask(address, "POST /predict", &flat([7, 8, 9], 2))), [7, 8, 9]);
}
