# Makes batond@.service from batond.service: each instance has its own settings, key and socket.
/^Description=/s/$/ %i/
/^ExecStart/s/batond\.ini/%i.ini/
/^\(State\|Runtime\)Directory=/s/$/-%i/
