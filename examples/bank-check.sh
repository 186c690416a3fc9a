#!/bin/sh
# Exits with 0 if the database of bank.sql, in the folder $1, is sound and no money has got lost.

# A crash can come before the table exists. The first query rolls a hot journal back.
tables=$(sqlite3 "$1/db" .tables) || exit
[ -n "$tables" ] || exit 0

# sqlite3 exits with 0 whatever these find.
found=$(sqlite3 -newline ' ' "$1/db" 'PRAGMA integrity_check; SELECT sum(balance) FROM account')
echo "$found"
[ "$found" = 'ok 100 ' ]
