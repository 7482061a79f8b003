//! A map for the few keys of a message. Searching them is quicker than hashing them.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

const MOST_MEMBERS: usize = 8;

#[derive(Debug)]
struct SmallMap(Vec<(Value, Value)>);

/// Makes a map as [`Value::from_pairs`] does: keys keep their order, and a later key wins.
pub(crate) fn map(members: Vec<(Value, Value)>) -> Value {
    let repeats = |at: usize| members[..at].iter().any(|(key, _)| *key == members[at].0);
    match members.len() > MOST_MEMBERS || (1..members.len()).any(repeats) {
        true => Value::from_pairs(members),
        false => Value::from_object(SmallMap(members)),
    }
}

impl Object for SmallMap {
    fn get_value(self: &Arc<Self>, wanted: &Value) -> Option<Value> {
        self.0.iter().find(|(key, _)| key == wanted).map(|(_, value)| value.clone())
    }

    fn get_value_by_str(self: &Arc<Self>, wanted: &str) -> Option<Value> {
        self.0.iter().find(|(key, _)| key.as_str() == Some(wanted)).map(|(_, value)| value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.iter().map(|(key, _)| key.clone()).collect())
    }
}

#[test]
fn a_template_sees_no_difference_from_a_usual_map() {
    let source = "{{ m }} {{ m | tojson }} {{ m.b }} {{ m['a'] }} {{ m.get('c', 0) }} {{ m.items() | list }} \
                  {{ 'a' in m }} {{ m | length }} {{ m is mapping }} {{ m == {'a': 1, 'b': 'x'} }}";
    let members = vec![(Value::from("b"), Value::from("x")), ("a".into(), 1.into())];
    for members in [members.clone(), [members, vec![("b".into(), 2.into())]].concat(), Vec::new()] {
        let [small, usual] = [map(members.clone()), Value::from_pairs(members)]
            .map(|m| super::environment().render_str(source, minijinja::context! { m }).unwrap());
        assert_eq!(small, usual);
    }
}
