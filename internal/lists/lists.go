// Package lists sorts items into groups, and words a list that may be long.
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

// Some gives the first few names and counts the rest, as "a, b and 3 more". It never counts only one.
func Some(names []string, few int) string {
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
