//! Which of a file's leaf columns hold the wanted parts of its Arrow columns.

use arrow_schema::{DataType, Fields};

/// Depth-first indexes, which is how Parquet numbers its leaves.
pub fn wanted_leaves(stored: &Fields, wanted: &Fields) -> Vec<usize> {
    let mut leaves = Vec::new();
    add_fields(stored, wanted, 0, &mut leaves);
    leaves
}

fn add_fields(stored: &Fields, wanted: &Fields, mut first: usize, leaves: &mut Vec<usize>) {
    for (index, field) in stored.iter().enumerate() {
        let same_place = wanted.get(index).filter(|wanted| wanted.name() == field.name());
        if let Some(wanted) = same_place.or_else(|| wanted.find(field.name()).map(|(_, wanted)| wanted)) {
            add(field.data_type(), wanted.data_type(), first, leaves);
        }
        first += count(field.data_type());
    }
}

fn add(stored: &DataType, wanted: &DataType, first: usize, leaves: &mut Vec<usize>) {
    use DataType::{LargeList, List, Struct};
    match (stored, wanted) {
        (Struct(children), Struct(wanted))
            if children.iter().any(|child| wanted.find(child.name()).is_some()) =>
        {
            add_fields(children, wanted, first, leaves);
        }
        // One child is read even if none is wanted, since it tells which structs are null.
        (Struct(children), Struct(_)) => {
            leaves.extend(first..first + children.first().map_or(0, |child| count(child.data_type())))
        }
        (List(item) | LargeList(item), List(wanted) | LargeList(wanted)) => {
            add(item.data_type(), wanted.data_type(), first, leaves)
        }
        _ => leaves.extend(first..first + count(stored)),
    }
}

pub fn count(data_type: &DataType) -> usize {
    use DataType::*;
    match data_type {
        Struct(children) => children.iter().map(|child| count(child.data_type())).sum(),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item)
        | Map(item, _) => count(item.data_type()),
        _ => 1,
    }
}
