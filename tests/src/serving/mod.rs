//! A model behind real servers on loopback.

mod client;
mod limits;
mod overload;
#[cfg(unix)]
mod page;
mod pictures;
mod protocol;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fatwood::images::{Format, Frame, Preprocess, Resize};
use fatwood::models::{Classifier, Problem};
use fatwood::ndarray::{Array3, ArrayViewD, ArrayViewMutD};
use fatwood::nn::{self, Cpu, CustomOp, Flatten, GlobalAvgPool, Module, Network, Scope, Sequential, ValueId};
use fatwood::serve::{Builder, Server, Service};

use self::client::{Client, Reply, ask};

/// Colours with this much red make the network panic, and give an output that is not finite.
const PANICS: u8 = 254;
const NOT_FINITE: u8 = 255;

/// A layer that passes its input on. It notes the size of each batch, and waits while the test holds its `lock`.
#[derive(Clone, Default)]
struct Gate {
    lock: Arc<Mutex<()>>,
    batches: Arc<Mutex<Vec<usize>>>,
}

impl Gate {
    fn batches(&self) -> Vec<usize> {
        self.batches.lock().unwrap().clone()
    }
}

impl Module for Gate {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, nn::Error> {
        g.custom(self.clone(), &[x])
    }
}

impl CustomOp for Gate {
    fn name(&self) -> &str {
        "gate"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], mut output: ArrayViewMutD<'_, f32>) {
        self.batches.lock().unwrap().push(output.shape()[0]);
        drop(self.lock.lock());
        assert!(!inputs[0].iter().any(|&x| byte(x) == PANICS), "the test asked for a panic");
        output.zip_mut_with(&inputs[0], |y, &x| *y = if byte(x) == NOT_FINITE { f32::NAN } else { x });
    }

    fn backward(
        &self,
        _: usize,
        _: &[ArrayViewD<'_, f32>],
        _: ArrayViewD<'_, f32>,
        _: ArrayViewMutD<'_, f32>,
    ) {
    }
}

/// A model that measures a picture's red, green and blue, so that each answer tells whose it is.
fn colour_meter(threads: usize) -> (Classifier, Gate) {
    let gate = Gate::default();
    let preprocess = Preprocess::builder(Resize::Exact([2, 2])).build().unwrap();
    let model =
        Classifier::untrained("mlp".parse().unwrap(), preprocess, ["red", "green", "blue"], 0).unwrap();
    let mut model = model.with_problem(Problem::Regression).unwrap();
    let layers = Sequential::new().push(gate.clone()).push(GlobalAvgPool).push(Flatten);
    *model.network_mut().unwrap() = Network::new(layers, &[3, 2, 2], 0).unwrap();
    (model.with_cpu(Cpu::with_threads(threads)), gate)
}

fn listen(builder: Builder) -> (Server, SocketAddr) {
    let server = builder.build().unwrap().listen("127.0.0.1:0").unwrap();
    let address = server.address();
    (server, address)
}

fn serve(model: Classifier) -> (Server, SocketAddr) {
    listen(Service::builder(model))
}

/// A picture of one colour.
fn flat(colour: [u8; 3], side: usize) -> Vec<u8> {
    let pixels = Array3::from_shape_fn((side, side, 3), |(_, _, channel)| colour[channel]);
    Frame::from_array(pixels).unwrap().encode(Format::Png).unwrap()
}

/// What the [`colour_meter`] has answered.
#[track_caller]
fn colour(reply: &Reply) -> [u8; 3] {
    let mut colour = [0; 3];
    for guess in reply.json()["top"].as_array().unwrap() {
        colour[guess["index"].as_u64().unwrap() as usize] = byte(guess["prob"].as_f64().unwrap() as f32);
    }
    colour
}

fn byte(share: f32) -> u8 {
    (255.0 * share).round() as u8
}

/// The value of a line of `/metrics`.
fn metric(address: SocketAddr, name: &str) -> f64 {
    let text = ask(address, "GET /metrics", b"").text();
    let value =
        text.lines().find_map(|line| line.strip_prefix("fatwood_")?.strip_prefix(name)?.strip_prefix(' '));
    value.map_or(0.0, |value| value.parse().unwrap())
}

#[track_caller]
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(300), "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Sends a request on a new connection, and waits until it is decoded.
fn enqueue(address: SocketAddr, line: &str, body: &[u8]) -> Client {
    let before = metric(address, "decode_seconds_count");
    let mut client = Client::new(address);
    client.request(line, body);
    wait_until(|| metric(address, "decode_seconds_count") > before);
    client
}
