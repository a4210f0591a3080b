// Package lists sorts items into groups, looks them up, and words a list that may be long.
package lists

import (
	"fmt"
	"strings"
)

// GroupBy collects the items that have the same key, in the order in which each key first comes.
func GroupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := make(map[K]int)
	for _, item := range items {
		k := key(item)
		if _, found := places[k]; !found {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], item)
	}
	return groups
}

// Among gives a test for being one of the items, which takes no longer for a long list.
func Among[T comparable](items []T) func(T) bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return func(item T) bool { return set[item] }
}

// Some gives the first few names and counts the rest, as "a, b and 3 more". It never counts only one.
func Some(names []string, few int) string {
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
