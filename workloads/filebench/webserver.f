# A web server: ten whole pages of 16 KiB are read for each line that is logged.
# The harness sets $dir, $files and $threads, and adds the `run` line.

define fileset name=data,path=$dir,entries=$files,size=16k,dirwidth=20,prealloc=100,readonly
define fileset name=logs,path=$dir,entries=1,size=16k,dirwidth=20,prealloc

define process name=webserver,instances=1
{
  thread name=worker,memsize=2m,instances=$threads
  {
    flowop openfile name=do_open1,filesetname=data,fd=1
    flowop readwholefile name=do_read1,fd=1,iosize=1m
    flowop closefile name=do_close1,fd=1
    flowop openfile name=do_open2,filesetname=data,fd=1
    flowop readwholefile name=do_read2,fd=1,iosize=1m
    flowop closefile name=do_close2,fd=1
    flowop openfile name=do_open3,filesetname=data,fd=1
    flowop readwholefile name=do_read3,fd=1,iosize=1m
    flowop closefile name=do_close3,fd=1
    flowop openfile name=do_open4,filesetname=data,fd=1
    flowop readwholefile name=do_read4,fd=1,iosize=1m
    flowop closefile name=do_close4,fd=1
    flowop openfile name=do_open5,filesetname=data,fd=1
    flowop readwholefile name=do_read5,fd=1,iosize=1m
    flowop closefile name=do_close5,fd=1
    flowop openfile name=do_open6,filesetname=data,fd=1
    flowop readwholefile name=do_read6,fd=1,iosize=1m
    flowop closefile name=do_close6,fd=1
    flowop openfile name=do_open7,filesetname=data,fd=1
    flowop readwholefile name=do_read7,fd=1,iosize=1m
    flowop closefile name=do_close7,fd=1
    flowop openfile name=do_open8,filesetname=data,fd=1
    flowop readwholefile name=do_read8,fd=1,iosize=1m
    flowop closefile name=do_close8,fd=1
    flowop openfile name=do_open9,filesetname=data,fd=1
    flowop readwholefile name=do_read9,fd=1,iosize=1m
    flowop closefile name=do_close9,fd=1
    flowop openfile name=do_open10,filesetname=data,fd=1
    flowop readwholefile name=do_read10,fd=1,iosize=1m
    flowop closefile name=do_close10,fd=1
    flowop appendfilerand name=do_log,filesetname=logs,fd=2,iosize=1k
  }
}
