# A file server: whole files of 128 KiB are written, extended, read and deleted.
# The harness sets $dir, $files and $threads, and adds the `run` line.

define fileset name=data,path=$dir,entries=$files,size=128k,dirwidth=20,prealloc=80

define process name=fileserver,instances=1
{
  thread name=worker,memsize=2m,instances=$threads
  {
    flowop createfile name=do_create,filesetname=data,fd=1
    flowop writewholefile name=do_write,srcfd=1,fd=1,iosize=1m
    flowop closefile name=do_created,fd=1

    flowop openfile name=do_reopen,filesetname=data,fd=1
    flowop appendfilerand name=do_append,fd=1,iosize=16k
    flowop closefile name=do_appended,fd=1

    flowop openfile name=do_open,filesetname=data,fd=1
    flowop readwholefile name=do_read,fd=1,iosize=1m
    flowop closefile name=do_close,fd=1

    flowop deletefile name=do_delete,filesetname=data
    flowop statfile name=do_stat,filesetname=data
  }
}
