#!/bin/sh
# Stands in for a C compiler and an archiver: it leaves an empty file for each one that it should make.
for word; do
    word=${word#-Fo}
    case ${word#-out:} in *.o | *.obj | *.a | *.lib) : >>"${word#-out:}" ;; esac
done
