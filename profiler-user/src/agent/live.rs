//! A profile of the next few seconds, made of the same windows that are stored.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{broadcast, mpsc, oneshot};

use crate::profile::{Merger, Parsed, Profile};

const MOST_MEMORY: usize = 16 << 20;
const MOST_WAITING: usize = 64;
const BUSY: &str = "the agent is too busy to collect this profile; try again";
const TOO_LARGE: &str = "the profile is too large; ask for fewer seconds";

/// Windows are numbered from 0.
type Window = (u64, Arc<Profile>);

/// The sampling thread's end.
pub struct Publisher {
    /// Requests to close the open window now, each answered with the number of the next.
    pub cuts: mpsc::Receiver<oneshot::Sender<u64>>,
    windows: broadcast::Sender<Window>,
    published: u64,
}

#[derive(Clone)]
pub struct Subscriber {
    cuts: mpsc::Sender<oneshot::Sender<u64>>,
    windows: broadcast::Sender<Window>,
}

pub fn channel() -> (Publisher, Subscriber) {
    let (asking, cuts) = mpsc::channel(MOST_WAITING);
    let windows = broadcast::Sender::new(MOST_WAITING);
    (
        Publisher { cuts, windows: windows.clone(), published: 0 },
        Subscriber { cuts: asking, windows },
    )
}

impl Publisher {
    /// Nothing is kept unless someone is collecting.
    pub fn publish(&mut self, profile: &Arc<Profile>) {
        self.windows.send((self.published, profile.clone())).ok();
        self.published += 1;
    }
}

impl Subscriber {
    pub async fn collect(&self, length: Duration) -> Result<Profile> {
        let mut windows = self.windows.subscribe();
        let first = self.cut().await?;
        let mut ending = std::pin::pin!(async {
            tokio::time::sleep(length).await;
            self.cut().await
        });
        let (mut merger, mut next, mut end) = (Merger::default(), first, None);
        while end.is_none_or(|end| next < end) {
            let (number, profile) = tokio::select! {
                biased;
                cut = &mut ending, if end.is_none() => {
                    end = Some(cut?);
                    continue;
                }
                window = windows.recv() => window.context(BUSY)?,
            };
            if number < first {
                continue;
            }
            next = number + 1;
            ensure!(merger.memory() <= MOST_MEMORY, TOO_LARGE);
            let mut window = Parsed::of(&profile).context(TOO_LARGE)?;
            window.conceal_addresses();
            merger.add(&window);
        }
        Ok(merger.finish())
    }

    async fn cut(&self) -> Result<u64> {
        let (asker, answer) = oneshot::channel();
        // If the request cannot be sent, it is dropped, and so the answer fails too.
        self.cuts.send(asker).await.ok();
        answer.await.context("the agent is stopping")
    }
}
