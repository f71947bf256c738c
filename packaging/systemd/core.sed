# Makes batond-core@.service from batond.service: the same settings and key, on further ports.
/^Description=/s/$/, instance %i/
/^After=/s/$/ batond.service\nPartOf=batond-cores.service\nReloadPropagatedFrom=batond.service/
/^Type=/a Environment=BATON_INSTANCE=%i
/^RuntimeDirectory=/s/$/-core-%i/
/^\[Install\]/,$d
