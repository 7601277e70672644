//! A list's items. `all + [item]` in a loop is how playbooks build a list, so a join copies nothing
//! until its result is read.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::{Data, Value};

/// Shorter lists are simply copied.
const SHORTEST_SHARED: usize = 64;

#[derive(Debug)]
pub struct Items {
    /// The list that comes before `own`.
    head: Option<Arc<Items>>,
    own: Vec<Value>,
    len: usize,
    /// `head` and `own` in one piece, once they have been read.
    whole: OnceLock<Vec<Value>>,
}

impl Items {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Without a copy when this is the only owner.
    pub fn into_vec(mut self: Arc<Items>) -> Vec<Value> {
        match Arc::get_mut(&mut self) {
            Some(Items {
                head: None, own, ..
            }) => std::mem::take(own),
            _ => self.to_vec(),
        }
    }
}

impl From<Vec<Value>> for Items {
    fn from(own: Vec<Value>) -> Items {
        Items {
            head: None,
            len: own.len(),
            own,
            whole: OnceLock::new(),
        }
    }
}

impl Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        if self.head.is_none() {
            return &self.own;
        }
        self.whole.get_or_init(|| {
            let parts: Vec<&Items> =
                std::iter::successors(Some(self), |part| part.head.as_deref()).collect();
            parts
                .iter()
                .rev()
                .flat_map(|part| part.own.iter().cloned())
                .collect()
        })
    }
}

/// One part after another: a long chain would overflow the stack.
impl Drop for Items {
    fn drop(&mut self) {
        let mut next = self.head.take();
        while let Some(mut part) = next.and_then(Arc::into_inner) {
            next = part.head.take();
        }
    }
}

impl Value {
    /// This list with `more` at its end. It copies nothing, and looks at no other item, if it has one owner.
    pub fn extended(mut self, more: Vec<Value>) -> Value {
        for item in &more {
            self.note_item(item);
        }
        let Data::List(items) = self.data else {
            return self;
        };
        let mut items = items.into_vec();
        items.extend(more);
        Value {
            data: Data::List(Arc::new(items.into())),
            ..self
        }
    }

    /// This list's items, then `more`.
    pub fn joined(&self, more: &[Value]) -> Value {
        match &self.data {
            // To build on one that has been read would keep a whole copy of every stage.
            Data::List(head)
                if head.len >= SHORTEST_SHARED && head.whole.get().is_none() && !self.lazy =>
            {
                let items = Items {
                    head: Some(head.clone()),
                    own: more.to_vec(),
                    len: head.len + more.len(),
                    whole: OnceLock::new(),
                };
                let mut joined = Value {
                    data: Data::List(items.into()),
                    grade: self.grade,
                    depth: self.depth,
                    ..Value::NULL
                };
                for item in more {
                    joined.note_item(item);
                }
                joined
            }
            _ => self.one_or_many().iter().chain(more).collect(),
        }
    }
}
