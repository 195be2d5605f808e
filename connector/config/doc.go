// Package config reads Tailrace's settings from a YAML file and the environment. [Load] returns a [Config], and
// [Config.TableFor] returns the merged settings of one topic.
//
//	config*     the schema: the structs, and the value types [Secret] and [Size]
//	load*       YAML and variables to those structs
//	validate*   the rules that tags cannot express
//	lookup_*    what a loaded config says about a topic, a table or a column
//	decoder     a topic's settings as options for package decode
//
// A field's tags say how it is written:
//
//	key       its name in the file; a struct that is not a single value is a section
//	default   its text when it is not given
//	required  the hint to show when it is missing
//	oneof     the words that it accepts, in any letter case
//
// A slice of structs is written as a list of entries. If the struct's first field has the key "*", the slice is
// written as a map instead: that field receives each name, including its dots, and the order is kept.
//
// docs/architecture.md says how to add a key.
//
// No error quotes a value, since wrong indentation can put a password under any key.
//
// It is not a promised API; only package connector is.
package config
