package shared

// Tables are those that the migration makes, and that the front page shows.
var Tables = []string{"photos"}
