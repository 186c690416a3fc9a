# A web proxy's cache, in one flat directory: one object is replaced for every five that are read.
# The harness sets $dir, $files and $threads, and adds the `run` line.

define fileset name=data,path=$dir,entries=$files,size=16k,dirwidth=1000000,prealloc=80

define process name=webproxy,instances=1
{
  thread name=worker,memsize=2m,instances=$threads
  {
    flowop deletefile name=do_evict,filesetname=data
    flowop createfile name=do_create,filesetname=data,fd=1
    flowop appendfilerand name=do_fill,fd=1,iosize=16k
    flowop closefile name=do_filled,fd=1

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
  }
}
