// Package verify compares tables with their topics and corrects them, while workers may be running. [Run] is
// `tailrace verify`, [Replay] is `tailrace dlq replay` and [Prune] is `tailrace prune`.
//
// Verifying a topic takes five steps:
//
//  1. Read the log up to the stored positions. Each record gives a state: what the row of its key should be.
//  2. Fold each key's states into the newest. This does not share the writer's fold, so that it is a second opinion.
//  3. Compare those states with the table.
//  4. Confirm each difference. It is dropped if a running worker explains it, and its key is skipped if the log cannot
//     prove it.
//  5. With --repair, write the states that still differ, without overwriting a worker's newer rows.
//
// Replay takes the same steps for only the keys of dead letters. Prune deletes the rows that have no record since a new
// snapshot.
//
// The files:
//
//	verify           Run
//	verify_topic     the five steps for one topic
//	verify_verdict   what else keeps a table from counting as equal
//	verify_report    the report
//
//	topic            a topic, its table and its positions
//	topic_binding    a shape matched with the table as it is today
//	topic_history    resets, prunes and other actions that outdate records
//
//	log_reader       records to states
//	log_cursor       how far the log has been read, with its gaps and truncates
//
//	fold_state       a state, and how two fold into one
//	fold_buckets     the fold in bounded memory
//	fold_partial     rows that have only some columns
//
//	diff_compare     states against the table
//	diff_tracker     differences that running workers explain
//	diff_proof       differences that the log cannot prove
//
//	repair           writes states, and finds those that the target refuses
//	repair_write     one write beside running workers
//	replay           Replay
//
//	prune            Prune, and when it refuses
//	prune_log        the log since a time, and its snapshots
//	prune_delete     finds and deletes the stale rows
//
//	retry            what is retried, and how often
//
// It is not a promised API; only package connector is.
package verify
