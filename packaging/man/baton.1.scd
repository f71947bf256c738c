baton(1) "Baton" "General Commands Manual"

# NAME

baton - test a Baton relay, and find and watch its rooms

# SYNOPSIS

*baton bots* [_option_...] _url_

*baton discover* [_option_...] [_url_]

*baton ping* [_option_...] _url_

*baton watch* [_option_...] _url_

# DESCRIPTION

*baton* connects to a relay as a game client. A _url_ is _host_[*:*_port_][*/*_room_], or an invite.

Every command takes *--json* to print JSON, *--ipv4* or *--ipv6* to use only that
family, *--help* and *--version*.

# BOTS

Runs matches that verify every state, key press and message, as a smoke test or a
load test. The room gets the name in the _url_, or else a random code. The match
starts immediately, and admits late players and spectators. A master with no successor
requests that the bots of other processes finish before it leaves.

In a run that passes, every press and message that was sent is counted as seen or
as excused. It is excused if the library reported possible loss to its sender, as
with input addressed to an earlier master, or if its master left before it
confirmed receipt. Anything else is lost, and fails the run.

*--players* _n_
	Players per room, including the master. The default is 16.

*--rooms* _n_
	The room count. With a name in the _url_, they are _room_, _room_*-2* and so on. The default is 1.
	From another machine, all the bots count against the relay's limits for one
	address.

*--seconds* _s_
	The duration after all bots have joined; 0 runs until interrupted. The default is 10.

*--rate* _hz_
	Ticks per second. The default is 60.

*--workload* *quiet*|*arena*|*noise*
	How much of the state changes: that of two players, that of a busy game (the
	default), or every byte.

*--role* *all*|*master*|*players*
	Which of a room's bots run in this process. The default is *all*. With
	*players* they join the room that the _url_ names, and are one fewer than
	*--players*. The same applies to *all* if another process hosts that room.

*--messages* _n_
	Reliable messages per second from each bot. The default is none.

*--can-lead*
	Enable host migration.

*--hand-over* _s_
	With *--can-lead*, the interval at which the master hands over to another bot.

*--tcp*
	Use TCP, and host synchronised rooms.

*--listed*
	Include the rooms in search results.

*--password* _password_
	The room password, which is also the default relay password.

*--relay-password* _password_
	The relay password.

*--auth-token* _token_
	A JWT, for a relay that requires one. The URL must pin the relay, or be on this machine.

# DISCOVER

Lists the relays on the local network, or the one at _url_, with their listed rooms.

*--game* _name_
	Only the rooms of this game.

*--port* _port_
	The discovery port. The default is 24817.

*--timeout* _s_
	How long to wait. The default is 1 on the local network, and otherwise 5.

# PING

Checks whether a relay responds over UDP and over TCP, and measures the round-trip
latency. It fails if any tested transport gets no response.

*--count* _n_
	Attempts per transport. The default is 3.

*--timeout* _s_
	The timeout per attempt. The default is 2.

*--udp*, *--tcp*
	Test only that transport.

# WATCH

Shows a room's variables as they change, whatever its game. The room must admit
spectators.

The *bandwidth* line gives the mean size of the states received so far, without packet
headers, and each variable's share of it, summed over players and array elements.

*--once*
	Show one state and stop.

*--seconds* _s_
	Stop after this long.

*--rate* _hz_
	States displayed per second. The default is 10.

*--tcp*
	Use TCP.

*--password* _password_
	The room's password.

*--auth-token* _token_
	As for *bots*.

# EXIT STATUS

0 for success, 1 if a check failed or the relay rejected the request or did not respond, and 2
for a usage error.

# SEE ALSO

*batond*(8), *batonctl*(1)
