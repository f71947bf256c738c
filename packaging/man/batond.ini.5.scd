batond.ini(5) "Baton" "File Formats Manual"

# NAME

batond.ini - settings for the Baton relay

# SYNOPSIS

_/etc/baton/batond.ini_

# DESCRIPTION

The file is UTF-8 text with *[section]* lines and *key = value* lines. Every
setting has a default, so the file may be empty. It may be absent only if
*--config* does not name it, and the systemd units do. Letter case in sections and
keys, indentation, line endings and a byte order mark make no difference.

A comment runs from *#* or *;* to the end of the line. Put a value in "double" or
'single' quotes if it holds one of those characters, or starts or ends with a space.
There are no escapes. A password on a line with a comment must be in quotes.

Booleans
	*yes*, *on*, *true* or *1*, and *no*, *off*, *false* or *0*.

Counts
	From 1 to 1000000, or to 10000000 for packets.

Durations
	A number and a unit: *500ms*, *30s*, *1.5min*. The maximum is *1h*.

Bytes
	A number with an optional *KiB* or *MiB*, from 1232 to *1024MiB*.

Addresses
	IPv4 or IPv6, with or without brackets. An IPv6 address that has a port
	needs them: *[::1]:24818*.

Paths
	A relative path is resolved against the directory of this file. *~* and *$* are not expanded.

An unknown or repeated key, a value out of range, and any ambiguous value is an
error, reported with its file and line. At startup, *batond* then exits. At a
reload, all of the old settings remain in effect, as they do for a zero-length
file, which a failed save can leave.

# SETTINGS

Each is shown with its default.

; SETTINGS

# EXAMPLE

A public relay on which only those with the password create rooms:

```
[relay]
public_address = relay.example.org

[access]
hosting = anyone
password_file = password

[metrics]
listen = 127.0.0.1:24818
```

# SEE ALSO

*batond*(8), *batonctl*(1)
