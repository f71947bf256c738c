batond(8) "Baton" "System Manager's Manual"

# NAME

batond - relay for small multiplayer games

# SYNOPSIS

*batond* [*--config* _file_] [*--check* | *--generate-key*]

# DESCRIPTION

*batond* holds the rooms of games made with libbaton. In each room it forwards the
players' input to the master, which runs the authoritative simulation, and the
master's state to every member. It listens on port 24816, UDP and TCP, and runs no
game code.

It stays in the foreground and logs to standard error. At startup it logs who may
host, and its own address as *baton://*_host_*:*_port_*#*_fingerprint_. A game that
is given that address accepts no other relay. If the machine's address changes, it
logs the new one. By default only this machine and its local networks may create
rooms.

Matches survive a restart: after a stop or a crash, they resume if *batond*
restarts with the same key and port within a room's timeout, which is 30 seconds by
default.

# OPTIONS

*-c*, *--config* _file_
	Read _file_, which must exist, instead of _/etc/baton/batond.ini_, which need
	not. See *batond.ini*(5).

*--check*
	Check the settings and the key file, print the effective settings with the
	password masked, and exit. Nothing is bound or created.

*--generate-key*
	Print a new key file and exit.

*-h*, *--help*
	Print a summary.

*-V*, *--version*
	Print the version.

# SIGNALS

*SIGHUP*
	Read the settings again, apply those that can change, and log those that
	need a restart. An invalid file changes nothing.

*SIGTERM*, *SIGINT*
	Exit, and keep the rooms for the next start. In a cluster, first move them to
	other relays, for at most 20 seconds or until a second signal.

# ENVIRONMENT

*BATON\_*_SECTION_*\_*_KEY_
	Overrides that setting of *batond.ini*(5), as *BATON\_RELAY\_PORT* does.

*BATON\_INSTANCE*
	The index of this relay among a machine's relays that share one settings file
	and a store. Ten times the index is added to each port.

*BATON\_CONTAINER*
	If set, as in the container image, *hosting* defaults to *none* unless there
	is a password.

# FILES

_/var/lib/baton/key_
	The relay's static key, generated at the first start. Back it up: invites pin it.
	A corrupt key is an error, and is never replaced. For users other than root
	it is _$XDG\_STATE\_HOME/baton/key_, or _~/.local/state/baton/key_.

_/var/lib/baton/bans_
	The bans of *batonctl*(1), as JSON. Outside a service it is beside the key file,
	as _key.bans_.

_/run/baton/control_
	The socket for *batonctl*(1). For users other than root it is in
	_$XDG\_RUNTIME\_DIR/baton_, or else in the same directory as their default key.
	If another relay uses the path, *-*_port_ is appended. A service listens here
	even if *control\_socket* names another path.

_/run/baton/rooms-PORT_
	A record of each room, for the next start. Outside a service the directory is
	beside the key file, as _key.rooms-PORT_.

# SYSTEMD

*batond.service* runs the relay as the user *baton*, with a watchdog.
*batond@*_name_*.service* runs another, with _/etc/baton/name.ini_,
_/var/lib/baton-name_ and _/run/baton-name_. *batond-cores.service* runs
*batond-core@*_index_*.service* on each further core, with the settings, key and
drop-ins of *batond.service*.

The directories come from *STATE\_DIRECTORY* and *RUNTIME\_DIRECTORY*. If the
service has credentials and the settings give no password or token key, the credential named
*password* is the password.

# EXIT STATUS

*0*
	It received SIGTERM or SIGINT, or the check passed.

*64*
	The command line is invalid.

*78*
	The settings or the key are invalid, or a resource is unavailable,
	such as a port that is in use. systemd does not restart it.

# SEE ALSO

*batond.ini*(5), *batonctl*(1), *baton*(1)
