// Package transactions applies whole source transactions, for `consistency: transaction`.
//
// One [Pipeline] reads all partitions of one connector, and its transaction topic. Each event is encoded as in table mode, and
// then waits in its partition's log. A transaction is complete once its END has come, and as many events as that counts. A cut
// is the complete transactions at the head of the queue. It is folded to one change for each key, and written in one
// transaction of the target, together with the positions.
//
// A pipeline runs on one goroutine. Only its writes and its looks at the servers run beside it, as jobs.
//
//	directory.go    which connector a topic belongs to
//	pipeline.go     a pipeline, which starts a new session whenever it must go back to the stored positions
//	session.go      the loop                          open.go        the stored state, and topics as they appear
//	refresh.go      what others have changed
//	read.go         fetching and decoding             pending.go     a partition's events that wait
//	arrive.go       the transaction of an event, and repeats
//	queue.go        transactions and snapshots        boundaries.go  the transaction topic
//	horizon.go      how far all partitions are read   cut.go         choosing what to write next
//	merge.go        a cut's events in source order    fold.go        one change for each key
//	plan.go         the statements of a cut           statement.go   one of them, in bounded memory
//	write.go        the write                         failure.go     what follows a failed one
//	holds.go        why nothing moves, and releases   status.go      what the observer sees; commits to Kafka
package transactions
