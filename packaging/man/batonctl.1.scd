batonctl(1) "Baton" "General Commands Manual"

# NAME

batonctl - monitor and control a Baton relay

# SYNOPSIS

*batonctl* [*--socket* _path_] [*--json*] _command_ [_argument_...]

# DESCRIPTION

*batonctl* talks to *batond*(8) over a Unix socket that only root and the relay's own
user can open.

# COMMANDS

*status*
	The relay's pinned address, health, load and traffic.

*rooms*
	Every room, listed or not, with the tag that names it in the log.

*players* _code_
	The members of a room, with each one's id, slot, account, address, round-trip time
	and packet loss.

*kick* _code_ _id_ [_reason_]
	Remove a member, who cannot resume. _id_ is from *players*, and is not the slot.
	The member is shown _reason_, which is one argument of at most 127 bytes.

*ban* *account*|*address* _who_ [_reason_]
	Remove the members with that account id, or in that address or CIDR range, and
	refuse them from now on, also after a restart. They are shown _reason_.

*unban* *account*|*address* _who_
	Lift a ban.

*bans*
	Every ban.

*close* _code_ [_reason_]
	End a room. Its members are shown _reason_.

*drain* [*on*|*off*]
	Refuse new rooms and fail _/healthz_, while existing rooms continue and
	accept players. In a cluster they also move to other relays. It lasts until
	*drain off* or a restart.

*relays*
	List the cluster's relays, with their health and load. One that is down stays
	listed for a minute.

*find* _code_
	Show the relay of the cluster that has a room.

*reload*
	Read the settings again, and print what changed and what needs a restart. An
	invalid file is an error, and changes nothing.

*metrics*
	What _/metrics_ serves, even if HTTP is off. With *--json* that is *text*, and
	*metrics* maps each series name to its value.

# OPTIONS

*-s*, *--socket* _path_
	The relay's control socket. Without this, *batonctl* tries the user's own relay
	and then _/run/baton/control_. Failing both, it uses any other relay at a
	default path, such as _/run/baton-name/control_, if there is exactly one.

*-j*, *--json*
	Print one JSON object. After a failure it has *error*, which is an identifier such as
	*no\_such\_room*, and *message*.

*-h*, *--help*
	Print a summary.

*-V*, *--version*
	Print the version.

# EXIT STATUS

0 for success, 1 if the relay refused or could not be reached, and 64 if the
command line is invalid.

# EXAMPLE

Wait for the last match to end:

```
batonctl drain
until batonctl --json status | jq -e '.rooms == 0'; do
    sleep 10
done
```

# SEE ALSO

*batond*(8), *batond.ini*(5), *baton*(1)
