//! Host code, full of what a kernel may not use.

use std::collections::HashMap;

pub trait Named {
    fn name(&self) -> String;
}

pub async fn tally(words: Vec<Box<dyn Named>>) -> std::io::Result<HashMap<String, usize>> {
    let text = tokio::fs::read_to_string("words.txt").await?;
    println!("{text}");
    Ok(words.iter().map(|word| (word.name(), 1)).collect())
}

#[cfg(test)]
mod absent;
