# A mail spool, in one flat directory: every change is followed by fsync.
# The harness sets $dir, $files and $threads, and adds the `run` line.

define fileset name=data,path=$dir,entries=$files,size=16k,dirwidth=1000000,prealloc=80

define process name=varmail,instances=1
{
  thread name=worker,memsize=2m,instances=$threads
  {
    flowop deletefile name=do_expunge,filesetname=data
    flowop createfile name=do_create,filesetname=data,fd=1
    flowop appendfilerand name=do_deliver,fd=1,iosize=16k
    flowop fsync name=do_commit,fd=1
    flowop closefile name=do_delivered,fd=1

    flowop openfile name=do_select,filesetname=data,fd=1
    flowop readwholefile name=do_fetch,fd=1,iosize=1m
    flowop appendfilerand name=do_mark,fd=1,iosize=16k
    flowop fsync name=do_recommit,fd=1
    flowop closefile name=do_marked,fd=1

    flowop openfile name=do_open,filesetname=data,fd=1
    flowop readwholefile name=do_read,fd=1,iosize=1m
    flowop closefile name=do_close,fd=1
  }
}
