# Copies a page, and puts the settings of conf/batond.ini in place of the line "; SETTINGS".

function escaped(text) {
    gsub(/[_*]/, "\\\\&", text)
    return text
}

function print_settings(file,    line, comment, at) {
    while ((getline line <file) > 0) {
        if (line ~ /^\[/) {
            print "## " line "\n"
        } else if (line ~ /^# /) {
            comment = comment "\t" escaped(substr(line, 3)) "\n"
        } else if (at = index(line, " = ")) {
            print "*" escaped(substr(line, 2, at - 2)) "*" escaped(substr(line, at)) "\n" comment
        } else {
            comment = ""
        }
    }
}

$0 == "; SETTINGS" { print_settings("conf/batond.ini"); next }
{ print }
